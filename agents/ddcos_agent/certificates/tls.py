"""The certificate that a box serves. It follows the folder's files, so a new one needs no restart."""

import logging
import ssl
from collections.abc import Callable
from datetime import datetime

from ddcos.base.errors import BadInput
from ddcos.config import DataError, Selection, Tree, Writer
from ddcos.security.certificates import Certificate
from ddcos_agent.certificates.own_authority import renew_own
from ddcos_agent.folder import DamagedFolder, StateFolder

log = logging.getLogger(__name__)


class ServedTls:
    certificate: bytes
    key: bytes
    ca: bytes
    context: ssl.SSLContext

    def __init__(self, folder: StateFolder, on_change: Callable[[], None]) -> None:
        self._folder = folder
        self._on_change = on_change
        self._seen = self._stamps()
        self._load()

    def _stamps(self) -> list[object]:
        stamps: list[object] = []
        for file in (self._folder.tls_certificate, self._folder.tls_key, self._folder.ca):
            try:
                found = file.stat()
                stamps.append((found.st_ino, found.st_size, found.st_ctime_ns))
            except OSError:
                stamps.append(None)
        return stamps

    def _load(self) -> None:
        folder, context = self._folder, ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        material = folder.read_tls()
        try:
            context.load_cert_chain(folder.tls_certificate, folder.tls_key)
        except OSError as error:
            file = folder.tls_certificate
            raise DamagedFolder(file, f"{file} cannot be served: {error.strerror}") from None
        (self.certificate, self.key, self.ca), self.context = material, context

    def follow_files(self) -> None:
        """Files that do not fit together, as between two copies, leave the last good ones in use."""
        if (stamps := self._stamps()) == self._seen:
            return
        self._seen = stamps
        try:
            self._load()
        except BadInput as error:
            log.warning("the earlier certificate stays in use: %s", getattr(error, "problem", error))
        else:
            self._on_change()

    async def state(self, wanted: Selection) -> Tree:
        # Only the certificates: a site's file may hold the key too.
        leaf, authorities = Certificate.read(self.certificate), Certificate.all_in(self.ca)
        return {
            "certificate": leaf.pem.decode(),
            "expires": leaf.expires.isoformat(),
            "client-ca": b"".join(each.pem for each in authorities).decode(),
        }

    async def install(self, arguments: Tree, who: Writer) -> None:
        folder, files = self._folder, {}
        try:
            for name, file in (("certificate", folder.tls_certificate), ("client-ca", folder.ca)):
                if name in arguments:
                    files[file] = b"".join(each.pem for each in Certificate.all_in(arguments[name]))
        except BadInput as error:
            raise DataError("invalid-value", f"cannot use the {name}: {error}") from None

        def write() -> None:
            if (new := files.get(folder.tls_certificate)) and not Certificate.read(new).fits(
                folder.read(folder.tls_key)
            ):
                raise DataError("invalid-value", "that certificate is not for this box's key")
            for file, content in files.items():
                folder.write(file, content)

        self._change(write)

    async def renew(self, arguments: Tree, who: Writer) -> None:
        def write() -> None:
            if not renew_own(self._folder, now=datetime.fromisoformat(arguments["valid-at"])):
                raise DataError(
                    "operation-not-supported", "this box does not have the key of its certificate's CA"
                )

        self._change(write)

    def _change(self, write: Callable[[], None]) -> None:
        try:
            write()
        except OSError as error:
            raise DataError("resource-denied", f"cannot save the certificate: {error.strerror}") from None
        except (BadInput, ValueError, OverflowError) as error:
            raise DataError("operation-failed", str(error)) from None
        finally:
            self.follow_files()
