import os
import random
import subprocess

import pytest

from ddcos.documents.problems import Malformed
from ddcos.fabric.intent.selectors import expand, expand_all
from tests.support import require


@pytest.fixture(scope="module")
def scontrol(tmp_path_factory):
    program, conf = require("scontrol"), tmp_path_factory.mktemp("slurm") / "slurm.conf"
    conf.write_text("ClusterName=test\nSlurmctldHost=localhost\n")

    def show(what, text):
        environment = os.environ | {"SLURM_CONF": str(conf)}
        done = subprocess.run([program, "show", what, text], env=environment, capture_output=True, text=True)
        return None if done.stderr or "Invalid" in done.stdout else done.stdout.split()

    return show


def random_bracket(rng):
    parts = []
    for _ in range(rng.randint(1, 3)):
        first, width = rng.choice([0, 1, 7, 8, 97, 998, 12_345_678_901]), rng.randint(1, 4)
        last = f"-{first + rng.randint(0, 3):0{rng.choice([1, width])}}" if rng.random() < 0.7 else ""
        parts.append(f"{first:0{width}}{last}")
    return f"[{','.join(parts)}]"


def random_list(rng, most_brackets):
    """With no text after the last bracket, which Slurm reads only from 23.11."""
    text = ""
    for _ in range(rng.randint(1, 5)):
        stems = [rng.choice(["gpu-", "r", "dc1.n", "Node_", "x07-"]) for _ in range(most_brackets)]
        item = "".join(stem + random_bracket(rng) for stem in stems[: rng.randint(0, most_brackets)])
        text += (item or rng.choice(["login", "gpu-007", "store-1"])) + rng.choice(
            [",", ",", " ", ", ", ",,", "\t"]
        )
    return text.rstrip(", \t") if rng.random() < 0.8 else text


@pytest.mark.parametrize("seed", range(3))
def test_a_host_list_expands_as_slurm_expands_it(scontrol, seed):
    rng = random.Random(seed)
    for text in (random_list(rng, 2) for _ in range(30)):
        assert expand(text) == scontrol("hostnames", text), text


def test_three_brackets_give_the_hosts_that_slurm_gives(scontrol):
    """Slurm turns the middle bracket slowest; in a `host` list, the order must be that of reading."""
    rng = random.Random(3)
    for text in (random_list(rng, 3) for _ in range(20)):
        assert sorted(expand(text)) == sorted(scontrol("hostnames", text)), text


def test_the_list_that_slurm_prints_for_a_scattered_job_reads_back(scontrol):
    hosts = [f"gpu-{number:03}" for number in sorted(random.Random(4).sample(range(1, 2305), 900))]
    (printed,) = scontrol("hostlist", ",".join([*hosts, "store-1"]))
    assert len(printed) > 2000
    assert expand(printed) == [*hosts, "store-1"]


@pytest.mark.parametrize("text", ["a[3-1]", "a[]", "a[1,]", "a[1-2],b[x]", "a[1--2]"])
def test_a_list_that_slurm_refuses_is_refused(scontrol, text):
    assert scontrol("hostnames", text) is None
    with pytest.raises(Malformed):
        expand(text)


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("gpu-[003-004],gpu-007", ["gpu-003", "gpu-004", "gpu-007"]),
        ("gpu-[1-2]-ib", ["gpu-1-ib", "gpu-2-ib"]),
        ("ncp-1-1 : eth[1, 3] gpu-1:nic0", ["ncp-1-1:eth1", "ncp-1-1:eth3", "gpu-1:nic0"]),
        (" , ", [""]),
    ],
)
def test_a_list_gives_its_names(text, names):
    assert expand(text) == names


@pytest.mark.parametrize(
    ("selectors", "cause"),
    [
        (["a[1-60000],b[1-60000]"], "more than 100,000 names"),
        (["a[1-60000]", "b[1-60000]"], "more than 100,000 names"),
        (["a" * 2000 + "[1-60000]"], "longer than 1024"),
        (["a," * 300_000], "longer than 500,000"),
        (["[" * 400_000], "do not pair up"),
        (["a[1-2,b[3]"], "do not pair up"),
    ],
)
def test_a_list_past_a_limit_is_refused(selectors, cause):
    with pytest.raises(Malformed, match=cause):
        expand_all(selectors)
