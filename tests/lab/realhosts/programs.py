"""Runs real programs on a lab's ports, in the background, for as long as a test needs them."""

import json
import subprocess
from contextlib import contextmanager

from ddcos_lab.scripting import DDCOS
from tests.support import missing, require


def require_namespaces():
    require("ip")
    attempts = ([require("unshare"), flags, "true"] for flags in ("-n", "-Urn"))
    if all(subprocess.run(attempt, capture_output=True).returncode for attempt in attempts):
        missing("this system lets the tests make no network namespace")


@contextmanager
def background(lab, *arguments, text=True):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([DDCOS, *map(str, arguments)], env=lab.environment, text=text, **pipes) as process:
        try:
            yield process
        finally:
            process.terminate()


def read_until(stream, text):
    lines = []
    for line in stream:
        lines.append(line)
        if text in line:
            return line
    raise AssertionError(f"the output ended without {text!r}: {lines}")


class Shell:
    """One shell that keeps a host alive, so that a command on it costs no new `ddcos`."""

    def __init__(self, process):
        self.process = process
        self.run("true")

    def attempt(self, line):
        self.process.stdin.write(f"{{ {line}\n}} 2>&1 </dev/null; printf '\\nstatus=%d\\n' $?\n")
        self.process.stdin.flush()
        output = ""
        for answer in self.process.stdout:
            if answer.startswith("status="):
                return int(answer.removeprefix("status=")), output
            output += answer
        raise AssertionError(f"the shell ended: {output}{self.process.stderr.read()}")

    def run(self, line):
        status, output = self.attempt(line)
        assert status == 0, f"{line}: {output}"
        return output

    def json(self, line):
        return json.loads(self.run(line))

    def reaches(self, address, options=""):
        return self.attempt(f"ping -c 1 -W 1 {options} {address}")[0] == 0


@contextmanager
def shell_on(lab, end, *options):
    with background(lab, "lab", "exec", *options, end, "--", "sh") as process:
        yield Shell(process)


@contextmanager
def capturing(lab, end, path, *options):
    with background(lab, "lab", "capture", end, "-o", path, *options) as process:
        read_until(process.stderr, "Capturing")
        yield process
        process.terminate()
        assert process.wait(30) == 0, process.stderr.read()


def tshark(path, *fields):
    """Each frame's fields, as Wireshark decodes them."""
    asked = [word for field in fields for word in ("-e", field)]
    command = [require("tshark"), "-n", "-r", path, "-o", "ip.check_checksum:TRUE", "-T", "fields", *asked]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    return [dict(zip(fields, line.split("\t"), strict=True)) for line in lines]
