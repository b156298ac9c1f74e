"""Records what this version offers and stores, unless that breaks what is recorded."""

import argparse
import json
import shutil
import sys
from importlib.metadata import version

from tests.compatibility import edited, inband, offered, stored, surface


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.compatibility", description=__doc__)
    parser.add_argument("--afresh", action="store_true", help="forget every promise; only before a release")
    afresh = parser.parse_args().afresh
    surfaces = {name: describe() for name, describe in offered.SURFACES.items()}
    if afresh:
        for folder in (surface.SNAPSHOTS, stored.STORED):
            shutil.rmtree(folder, ignore_errors=True)
    if found := surface.record(surfaces):
        advice = "Nothing was recorded. Keep the old form working beside the new one."
        sys.exit("\n".join(["error: these changes would break users:", *found, advice]))
    print(f"Recorded the snapshots of {', '.join(surfaces)}.")
    release = stored.STORED / version("ddcos")
    if not release.exists():
        recording = inband.record()
        heard = ",\n".join(map(json.dumps, recording.pop("heard")))
        stored.record(release)
        edited.record(release)
        (release / "heard.json").write_text(f'{json.dumps(recording)[:-1]}, "heard": [\n{heard}\n]}}\n')
        print(f"Recorded the stored data and the messages of {release.name}.")


if __name__ == "__main__":
    main()
