"""`lab exec` and `lab capture`: real programs on the lab's ports, and what passes there."""

import contextlib
import math
import os
import shutil
import signal
import socket
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, BinaryIO

import typer

from ddcos.base.errors import BadInput, DdcosError
from ddcos.cli.terminal import JsonFlag, print_json, warn
from ddcos_lab.control.client import call
from ddcos_lab.realhosts import namespace, pcap

HostEnd = Annotated[str, typer.Argument(metavar="END", help="A host port: ncp-1-1:eth1, or gpu-001:nic0.")]

EXEC_SETTINGS = {"allow_interspersed_args": False}
"""Options after HOST belong to the program, with or without `--`."""


def run_program(
    end: Annotated[str, typer.Argument(metavar="HOST", help="A server, one of its NICs, or a host port.")],
    words: Annotated[list[str], typer.Argument(metavar="CMD", help="The program and its arguments.")],
    bare: Annotated[
        bool, typer.Option("--bare", help="Leave the NICs down and without addresses. Give it before HOST.")
    ] = False,
) -> None:
    """Run a program on a real Linux host attached to a port, or to all ports of a server.

    The host is a network namespace, set up as 'ddcos host-config HOST' says. Programs that
    run on one host at once share it. When the last one ends, the host and all that is left on it are removed.
    The exit status is the program's.

    Example: ddcos lab exec ncp-1-1:eth1 -- ping -c 3 10.64.0.3
    """
    words = words[1:] if words[0] == "--" else words
    if not words:
        raise BadInput(f"name a program to run, as in 'ddcos lab exec {end} -- ip address'")
    # `ip` and `ethtool` are there, and an ordinary user's PATH often leaves them out.
    path = os.pathsep.join(dict.fromkeys([*os.get_exec_path(), "/usr/sbin", "/sbin"]))
    if shutil.which(words[0], path=path) is None:
        raise BadInput(
            f"there is no program '{words[0]}' to run; install it, or give a shell line as: sh -c 'LINE'"
        )
    keeper = call("attach", end=end, pid=os.getpid(), bare=bare)
    os.execve(sys.executable, namespace.command("enter", str(keeper), *words), os.environ | {"PATH": path})


def capture(
    end: HostEnd,
    output: Annotated[
        str | None,
        typer.Option(
            "--output",
            "-o",
            "-w",
            metavar="FILE",
            help="Where to write; - is standard output. Default: a new file named after the port, "
            "or standard output if that is not a terminal.",
        ),
    ] = None,
    count: Annotated[
        int | None, typer.Option("--count", "-c", min=1, help="Stop after so many frames.")
    ] = None,
    seconds: Annotated[float | None, typer.Option(min=0, max=86400, help="Stop after so long.")] = None,
    snap: Annotated[
        int, typer.Option(min=14, max=pcap.LONGEST_SNAP_BYTES, help="Keep so many bytes of each frame.")
    ] = pcap.LONGEST_SNAP_BYTES,
    as_json: JsonFlag = False,
) -> None:
    """Write the frames on a host port's cable, both ways, as a pcap.

    It runs until a bound is reached, or until Ctrl-C.

    Example: ddcos lab capture ncp-1-1:eth1 --seconds 10 -o eth1.pcap
    """
    if seconds is not None and math.isnan(seconds):
        raise BadInput("--seconds must be a number, such as 10")
    if output == "-" and (as_json or sys.stdout.isatty()):
        raise BadInput("a pcap cannot share standard output with a terminal or --json; give -o FILE")
    with _stream(end, count=count, duration_s=seconds, snap_bytes=snap) as (end, stream):
        output = output or (_new_name(end) if as_json or sys.stdout.isatty() else "-")
        records, frames = pcap.Records(stream), 0
        try:
            with open(sys.stdout.fileno() if output == "-" else output, "wb", closefd=output != "-") as file:
                file.write(pcap.file_header(snap))
                file.flush()
                warn(f"Capturing on {end}.")
                for record in records:
                    file.write(record)
                    file.flush()
                    frames += 1
        except BrokenPipeError:
            raise
        except OSError as error:
            raise BadInput(f"cannot write {output}: {error.strerror}; give another file with -o") from None
    place = "standard output" if output == "-" else output
    if records.missed is None:
        raise DdcosError(f"the lab ended during the capture; {place} has the {frames:,} frames until then")
    if as_json:
        print_json({"file": output, "frames": frames, "missed": records.missed})
    else:
        missed = f" {records.missed:,} more came too fast; try --snap 128." if records.missed else ""
        warn(f"Wrote {frames:,} frames to {place}.{missed}")


@contextlib.contextmanager
def _stream(end: str, **bounds: float | None) -> Iterator[tuple[str, BinaryIO]]:
    """The port's proper name, and its records. A signal asks the lab to end them, and a second one acts."""
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as listener:
        listener.bind(f"{folder}/s")
        listener.listen()
        end = call("capture", end=end, path=f"{folder}/s", **bounds)
        connection, _ = listener.accept()

    def finish(number: int, _frame: object) -> None:
        signal.signal(number, signal.SIG_DFL)
        with contextlib.suppress(OSError):
            connection.shutdown(socket.SHUT_WR)

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, finish)
    with connection, connection.makefile("rb") as stream:
        yield end, stream


def _new_name(end: str) -> str:
    stem = end.replace(":", "-").replace("/", "-")
    name, number = f"{stem}.pcap", 1
    while Path(name).exists():
        number += 1
        name = f"{stem}.{number}.pcap"
    return name
