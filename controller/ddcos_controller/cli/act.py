"""A request whose answer is one line that says what was done."""

from ddcos.cli.terminal import print_json, say
from ddcos_controller.cli.client import connect


def act(method: str, path: str, body: object, dry_run: bool, as_json: bool, **query: object) -> None:
    done = connect().send(method, path, body, dry_run=dry_run, **query)
    print_json(done) if as_json else say(f"{'Would' if dry_run else 'Done:'} {done['action']}.")
