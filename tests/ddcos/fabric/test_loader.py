import json
import random
import re
import sys
from importlib.resources import files

import jsonschema
import pytest
import yaml

from ddcos.cli import main as cli
from ddcos.documents.problems import DocumentError, Malformed
from ddcos.documents.reader import MAX_BYTES
from ddcos.fabric.design.summary import summarize
from ddcos.fabric.intent.model import Intent
from ddcos.fabric.loader import load_fabric, parse_fabric, parse_intent
from ddcos.platform.model import Platform
from tests.ddcos.fabric.intents import EXAMPLES, ROOT, document

FEATURES = (EXAMPLES / "features.yaml").read_text()


@pytest.fixture
def run(monkeypatch, capsys):
    def command(*arguments):
        monkeypatch.setattr(sys, "argv", ["ddcos", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            cli.main()
        return ended.value.code, *capsys.readouterr()

    return command


@pytest.mark.parametrize(
    "data",
    [
        FEATURES.encode("utf-8-sig"),
        FEATURES.replace("\n", "\r\n").encode("utf-16"),
        FEATURES.encode("utf-16-be"),
        FEATURES.replace("\n", "\r"),
        FEATURES.replace("\n  ", "\n\xa0\xa0").replace(": ", ":\xa0"),
        f"---\n{FEATURES}\n---\n",
        FEATURES + "drained:\n",
        FEATURES.replace("00g", "00G").replace("9000", '"9000"').replace("moe ", "MoE "),
        FEATURES.replace("speed: 100g", "speed: 100 Gbps"),
        FEATURES.replace("  mtu: 9000", "  <<: {mtu: 9000, cable-length-m: 5}"),
        json.dumps({"$schema": "intent.schema.json", **document("features")}, indent="\t"),
    ],
    ids=range(11),
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(data):
    assert parse_fabric(data).intent == parse_fabric(FEATURES).intent


def test_text_stays_text():
    assert parse_fabric(FEATURES.replace("name: features", "name: no")).name == "no"
    data = json.dumps(document("small", {"ports": [{"select": "ncp-1-1:eth1", "description": "🚀 \\ud83d"}]}))
    assert parse_fabric(data).host_port("ncp-1-1:eth1").description == "🚀 \\ud83d"


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("  pods: 1", "  pdos: 1", "did you mean 'pods'?"),
        ("topology:", "topolgy:", "did you mean 'topology'?"),
        ("  ipv4-pool", "  ipv4_pool", "did you mean 'ipv4-pool'?"),
        ("tenants:", "tenant:", "did you mean 'tenants'?"),
        ("  pods: 1", "  profile: roce", "it belongs under qos"),
        ("  mtu: 9000", "  mtu: jumbo", "a whole number"),
        ("  mtu: 9000", "  mtu: true", "a whole number"),
        ("  mtu: 9000", "  mtu: 90000", "at most 9216"),
        ("  mtu: 9000", "  mtu 9000", "colon"),
        ("  mtu: 9000", "\tmtu: 9000", "spaces, not tabs"),
        ("  mtu: 9000", '  mtu: "9000', "close the quote"),
        ("name: features", "```yaml", "remove this line"),
        ("  mtu: 9000", "  ipv4-pool: 10.0.0.0/8", "duplicate key 'ipv4-pool', first on line 9"),
        ("  cable-length-m: 30", "  cable-length-m: nan", "a number"),
        ("10.64.0.0/14", "10.65.0.0/14", "did you mean 10.64.0.0/14?"),
        ("ncp-36x200g", "ncp-36x20g", "did you mean 'ncp-36x200g'?"),
        ("profile: moe", "profile: rocev2", "did you mean 'roce'?"),
        ("2x100g", "3x100g", "2x100g"),
        ("ncp-1-4:eth[33-36]", "ncp-1-4:eth[33-37]", "eth1 to eth36"),
        ('"ncp-1-[1-2]:eth[9-16]"', "ncp-1-[1-2]:eth[9-16]", "quote"),
        ('via: "ncp-1-3:eth1"', 'via: "ncp-1-3:eth1", tenant: rde', "red"),
        ("storage row B", '"a\\e[2Jb"', "control characters"),
    ],
)
def test_a_mistake_is_given_its_file_line_and_fix(old, new, words):
    with pytest.raises(Malformed) as caught:
        parse_fabric(FEATURES.replace(old, new, 1), "site.yaml")
    line = FEATURES[: FEATURES.index(old)].count("\n") + 1
    assert str(caught.value).startswith(f"site.yaml:{line}: ")
    assert words in str(caught.value)


def test_several_mistakes_are_reported_together():
    with pytest.raises(Malformed, match=r"(?s)intent:4: .*\nintent:11: "):
        parse_fabric(FEATURES.replace("pods: 1", "pods: x").replace("9000", "y"))


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (
            "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12)),
            "aliases expand",
        ),
        ("a: &a [*a]", "no anchor"),
        ("[" * 100_000, "nest"),
        ("- " * 40 + "a", "more than 16 deep"),
        (b"#" * (MAX_BYTES + 1), "16 MiB"),
        ("", "empty"),
        ("just words", "key: value"),
        (FEATURES + "---\n" + FEATURES, "second document"),
        (b"name: a\n# caf\xe9\n", "intent:2: this is not UTF-8"),
    ],
    ids=range(9),
)
def test_unreadable_or_endless_input_is_refused(data, words):
    with pytest.raises(Malformed, match=words):
        parse_fabric(data)


def test_damaged_files_are_planned_or_refused_with_a_line():
    rng = random.Random(1)
    pieces = [
        *"[]{}:,-*&!|>?\"'#%\n\t 0/",
        "\x00",
        "9" * 5000,
        "<<: ",
        "[a]",
        "{a: b}",
        "\\ud800",
        "null",
        "-1",
    ]
    refused = 0
    for _ in range(600):
        start = rng.randrange(len(FEATURES))
        try:
            summarize(
                parse_fabric(FEATURES[:start] + rng.choice(pieces) + FEATURES[start + rng.randrange(6) :])
            )
        except DocumentError as problem:
            assert problem.line, problem
            refused += 1
    assert refused > 300


def test_a_platform_from_the_users_folder_travels_inside_the_intent(tmp_path, monkeypatch):
    builtin = files("ddcos.platform.catalogue").joinpath("ncp-36x200g.yaml").read_text()
    mine = builtin.replace("ncp-36x200g", "mine").replace("host-ports: 36", "host-ports: 20")
    (tmp_path / "mine.yaml").write_text(mine)
    monkeypatch.setenv("DDCOS_PLATFORMS", str(tmp_path))
    data = json.dumps(document("small", {"topology.ncp.platform": "mine"}))
    sent = parse_fabric(data).intent.document()
    jsonschema.validate(sent, Intent.model_json_schema())

    (tmp_path / "mine.yaml").write_text(mine.replace("fans", "fens"))
    with pytest.raises(Malformed, match=r"mine.yaml:9: fens: unknown key; did you mean 'fans'"):
        parse_fabric(data)
    monkeypatch.delenv("DDCOS_PLATFORMS")
    assert parse_fabric(json.dumps(sent)).host_port_count == 80


def test_examples_match_the_published_schema_and_survive_storage(run):
    schema = json.loads(run("schema")[1])
    jsonschema.Draft202012Validator.check_schema(schema)
    validator = jsonschema.Draft202012Validator(schema)
    for path in EXAMPLES.glob("*.yaml"):
        validator.validate(yaml.safe_load(path.read_text()))
        intent = load_fabric(path).intent
        validator.validate(intent.document())
        assert parse_intent(intent.document()) == parse_fabric(json.dumps(intent.document())).intent == intent
    assert not validator.is_valid(document("small", {"hosts.mut": 1}))


def test_plan_tells_buildable_unbuildable_and_unreadable_apart(run, tmp_path):
    status, out, err = run("plan", EXAMPLES / "thin.yaml", "--json")
    assert (status, json.loads(out)["speedup"], "oversubscribed" in err) == (0, 0.22, True)
    assert "3,456" in run("plan", EXAMPLES / "pod.yaml")[1]
    (tmp_path / "big.yaml").write_text(FEATURES.replace("pods: 1", "pods: 2"))
    status, out, err = run("plan", tmp_path / "big.yaml", "--json")
    assert (status, json.loads(out)["ok"], "big.yaml:4: topology.pods" in err) == (1, False, True)
    assert run("plan", tmp_path / "absent.yaml")[0] == run("plan", tmp_path)[0] == 2


def test_the_manual_names_every_platform_key_and_its_examples_plan():
    pages = ("reference/intent.md", "reference/platforms.md", "guides/qos.md", "guides/routing.md")
    manual = "".join((ROOT / "docs" / page).read_text() for page in pages)
    assert {key for key in Platform.__struct_encode_fields__ if f"{key}`" not in manual} == set()
    fragments = re.findall(r"```yaml\n(?!platform:)(.*?)```", manual, re.DOTALL)
    assert fragments
    for fragment in fragments:
        parse_fabric(json.dumps(document("small") | yaml.safe_load(fragment)))
