"""Records what this version offers and stores, unless that breaks something unannounced."""

import argparse
import json
import sys
from importlib.metadata import version

from tests.compatibility import edited, inband, offered, site, stored, surface
from tests.support import REPO


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.compatibility", description=__doc__)
    parser.add_argument(
        "--release", action="store_true", help="also store what this version writes and sends"
    )
    is_release = parser.parse_args().release
    surfaces = {name: describe() for name, describe in offered.SURFACES.items()}
    if found := surface.record(surfaces, accepted=surface.announced((REPO / "CHANGELOG.md").read_text())):
        advice = "Nothing was recorded. Undo each, or give it an upgrade step in CHANGELOG.md."
        sys.exit("\n".join(["error: these changes would break users:", *found, advice]))
    print(f"Recorded the snapshots of {', '.join(surfaces)}.")
    release = stored.STORED / version("ddcos")
    if is_release and not release.exists():
        recording = inband.record()
        heard = ",\n".join(map(json.dumps, recording.pop("heard")))
        stored.record(release)
        edited.record(release)
        site.record(release)
        (release / "heard.json").write_text(f'{json.dumps(recording)[:-1]}, "heard": [\n{heard}\n]}}\n')
        print(f"Recorded the stored data and the messages of {release.name}.")


if __name__ == "__main__":
    main()
