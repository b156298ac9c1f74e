"""`ddcos rehearse`."""

import gc
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from ddcos.base.errors import BadInput
from ddcos.base.hostnames import Hostnames, Verbatim
from ddcos.cli.terminal import JsonFlag, hostnames, print_json, print_table, printable, progress, say
from ddcos_controller.cli.change import intent_body
from ddcos_controller.cli.client import connect

_LISTS = ("--drain", "--fail")
_FILE_ENDINGS = (".yaml", ".yml", ".json")


class _SeveralTargets(TyperCommand):
    """`--drain A B` is `--drain A --drain B`."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        words: list[str] = []
        flag = None
        for word in args:
            if word.startswith("-") or word.lower().endswith(_FILE_ENDINGS):
                flag = word if word in _LISTS else None
            elif flag and words[-1] != flag:
                words.append(flag)
            words.append(word)
        return super().parse_args(ctx, words)


def _targets(help: str) -> Any:
    return typer.Option(metavar="TARGET...", help=help, show_default=False)


def rehearse(
    file: Annotated[
        str | None, typer.Argument(metavar="FILE", help="An intent to apply; - for standard input.")
    ] = None,
    drain: Annotated[list[str] | None, _targets("Drain these boxes or fabric ports.")] = None,
    fail: Annotated[list[str] | None, _targets("Power off these boxes; cut these ports or servers.")] = None,
    prune: Annotated[bool, typer.Option("--prune", help="Apply FILE as 'apply --prune' would.")] = False,
    max_slowdown: Annotated[
        float | None,
        typer.Option(
            metavar="X", help="Fail if a job's all-reduce takes over X times as long, such as 1.05."
        ),
    ] = None,
    as_markdown: Annotated[
        bool, typer.Option("--markdown", help="Print Markdown for a pull request.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Try a file, a drain or a failure on a twin of the live fabric, and say what it would cost the jobs.

    The twin runs here, and the fabric is only read, so a read-only token is enough. Exits with 1 if the
    change does harm, or if something that matters could not be seen.

    Example: ddcos rehearse --drain ncf-1-1

    Example: ddcos rehearse fabric.yaml --fail ncf-1-2 --markdown
    """
    if as_json and as_markdown:
        raise BadInput("give --json or --markdown, not both")
    if prune and file is None:
        raise BadInput("--prune says how a file is applied; name the file")
    if max_slowdown is not None and not max_slowdown >= 1:
        raise BadInput(f"--max-slowdown is a ratio of 1 or more, not {max_slowdown:g}; 1.05 allows 5%")
    body, client = None if file is None else intent_body(file), connect()
    with progress() as report:
        report("Reading the fabric", 0, 0)
        if file is None:
            reply = client.request("GET", "twin")
        else:
            reply = client.request("QUERY", "twin", body=body, query={"source": file[-256:], "prune": prune})

        import msgspec

        from ddcos.fabric.loader import parse_intent
        from ddcos.fabric.plan.planner import Fabric
        from ddcos_controller.scheduling.twin_model import TwinModel
        from ddcos_lab.rehearsal import run, wording

        model = TwinModel.model_validate_json(reply.body)
        scenario = run.Scenario(file, drain or (), fail or (), max_slowdown)
        gc.disable()  # nearly all that a twin makes is kept
        try:
            found = run.rehearse(Fabric(parse_intent(model.intent)), model, scenario, report)
        finally:
            gc.enable()
    named = (hostnames.get() or Hostnames({})).in_text
    if as_json:
        print_json(msgspec.to_builtins(found) | {"unknown": list(map(named, found.unknown))})
    elif as_markdown:
        say(Verbatim("\n".join(wording.markdown(found, named))))
    else:
        say(f"{printable(wording.title(found))}\n")
        print_table(wording.HEADINGS, wording.rows(found))
        for heading, lines in wording.sections(found):
            say("\n  ".join([f"\n{heading}:", *map(printable, lines)]))
        say(f"\n{wording.conclusion(found)}")
    raise typer.Exit(0 if found.ok else 1)


vars(rehearse)["parser_class"] = _SeveralTargets
