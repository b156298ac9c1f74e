"""Wheels made in a moment: of this checkout under another version, or of a made-up dependency."""

import base64
import hashlib
import marshal
import tomllib
import zipfile
from importlib.machinery import SourceFileLoader
from importlib.util import MAGIC_NUMBER

from tests.support import REPO


def wheel(folder, name, version, files, requires=(), tag="py3-none-any", entry_points=""):
    info = f"{name}-{version}.dist-info"
    metadata = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    files = files | {
        f"{info}/METADATA": "\n".join([*metadata, *(f"Requires-Dist: {each}" for each in requires)]).encode(),
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n".encode(),
        f"{info}/entry_points.txt": entry_points.encode(),
    }
    record = f"{info}/RECORD,,\n"
    with zipfile.ZipFile(
        path := folder / f"{name}-{version}-{tag}.whl", "w", zipfile.ZIP_DEFLATED, compresslevel=1
    ) as archive:
        for member, content in files.items():
            archive.writestr(member, content)
            digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
            record += f"{member},sha256={digest},{len(content)}\n"
        archive.writestr(f"{info}/RECORD", record)
    return path


def _compiled(source):
    code = SourceFileLoader("", str(source)).get_code("")
    return MAGIC_NUMBER + bytes(12) + marshal.dumps(code)


def release(folder, version, appended=None, requires=()):
    """What a box runs. `appended` gives text to add to some of the source files.

    The other modules come compiled, from this checkout's cache, or each box would compile them again.
    """
    project = tomllib.loads((REPO / "pyproject.toml").read_text())
    appended = {"ddcos_agent/software/launcher.py": ""} | (appended or {})
    files = {f"ddcos/yang/{each.name}": each.read_bytes() for each in (REPO / "yang").glob("*.yang")}
    for package in (REPO / "ddcos", REPO / "agents/ddcos_agent"):
        for file in (each for each in package.rglob("*") if each.is_file() and each.suffix != ".pyc"):
            name = str(file.relative_to(package.parent))
            if file.suffix == ".py" and name not in appended:
                files[f"{name}c"] = _compiled(file)
            else:
                files[name] = file.read_bytes() + appended.get(name, "").encode()
    commands = project["project"]["entry-points"]["ddcos.commands"].items()
    entry_points = "[ddcos.commands]\n" + "".join(f"{name} = {target}\n" for name, target in commands)
    requires = [*project["project"]["dependencies"], *requires]
    return wheel(folder, "ddcos", version, files, requires, entry_points=entry_points)
