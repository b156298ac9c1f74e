"""A release as it travels to a box: ddcos's wheel, and those of its dependencies that the box lacks."""

import hashlib
import io
import zipfile
import zlib
from collections.abc import Iterable

import msgspec
from installer.sources import WheelFile
from packaging.metadata import parse_email
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import parse_wheel_filename

from ddcos.base.errors import BadInput

PRODUCT = "ddcos"
MAX_WHEEL_BYTES = 128 << 20
MAX_UNPACKED_BYTES = 512 << 20
MAX_WHEELS = 200
_LAUNCHER = "ddcos_agent/software/launcher.py"


class Wheel(msgspec.Struct, frozen=True, rename="kebab"):
    file: str
    digest: str
    """SHA-256, in hex."""
    requires_python: str = ""
    requires: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return parse_wheel_filename(self.file)[0]

    @property
    def version(self) -> str:
        return str(parse_wheel_filename(self.file)[1])


def release_id(wheels: Iterable[Wheel]) -> str:
    """Two builds of one version are two releases."""
    product = next(wheel for wheel in wheels if wheel.name == PRODUCT)
    return f"{product.version}-{product.digest[:12]}"


def token_digest(token: str) -> str:
    """What a box keeps of the token that lets a controller install on it."""
    return hashlib.sha256(token.encode()).hexdigest()


def open_wheel(file: str, content: bytes) -> tuple[WheelFile, zipfile.ZipFile]:
    archive = zipfile.ZipFile(io.BytesIO(content))
    archive.filename = file
    return WheelFile(archive), archive


def checked_wheel(file: str, content: bytes) -> Wheel:
    """Proves that it is what its name says, and that every file in it is as it was built."""
    try:
        name, version, _, tags = parse_wheel_filename(file)
        if not all(tag.platform.replace("_", "").isalnum() for tag in tags):  # a browser's "any (1)"
            raise ValueError(file)
    except ValueError:
        raise BadInput(f"{file} is not named like a wheel, such as ddcos-1.0-py3-none-any.whl") from None
    try:
        source, archive = open_wheel(file, content)
        if sum(each.file_size for each in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise ValueError(f"it unpacks to more than {MAX_UNPACKED_BYTES >> 20} MiB")
        if stray := [n for n in archive.namelist() if n.startswith("/") or ".." in n.split("/")]:
            raise ValueError(f"{stray[0]} would lie outside its folder")
        source.validate_record()
        metadata, _ = parse_email(source.read_dist_info("METADATA"))
        if not SpecifierSet(f"=={version}").contains(metadata["version"], prereleases=True):
            raise ValueError(f"it holds version {metadata['version']}")
        requires = tuple(dict.fromkeys(str(Requirement(each)) for each in metadata.get("requires_dist", ())))
        python = str(SpecifierSet(metadata.get("requires_python", "")))
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, LookupError, ValueError) as error:
        cause = getattr(error, "issues", [error])[0]
        raise BadInput(f"{file} is not a sound wheel: {str(cause)[:300]}; build or copy it again") from None
    if name == PRODUCT and _LAUNCHER not in archive.namelist():
        raise BadInput(f"{file} is of a release that cannot be installed this way; install it on each box")
    return Wheel(file, hashlib.sha256(content).hexdigest(), python, requires)
