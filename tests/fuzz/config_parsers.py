"""Fuzzes the data layer's XML, JSON, path and XPath parsers, and all that follows them. Needs atheris:

python -m tests.fuzz.config_parsers -max_total_time=60 -timeout=10
"""

import json
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["ddcos"]):
    from ddcos import config
    from ddcos.config.validation.incremental import Validator, drop_disallowed
    from tests.ddcos.config.samples import DOCUMENT, SCHEMA, TREE


def judge(edits):
    new, changes = drop_disallowed(SCHEMA, TREE, config.apply_edits(SCHEMA, TREE, edits))
    config.parse_xml(f"<c>{config.to_xml(SCHEMA.root, new)}</c>".encode())
    Validator(SCHEMA, TREE).check(new, changes)


def edit_config(data):
    judge(config.edits_from_xml(SCHEMA, config.parse_xml(data)))


def json_value(data):
    judge(
        [
            config.Edit(
                config.Op.MERGE, (), config.from_json(SCHEMA.root, config.parse_json(data), lenient=True)
            )
        ]
    )


def path(data):
    parsed = config.parse_path(SCHEMA, data.decode(errors="replace"))
    config.select(SCHEMA, TREE, [parsed])
    assert config.parse_path(SCHEMA, *config.xml_path(SCHEMA, parsed)) == parsed
    judge([config.Edit(config.Op.DELETE, parsed)])


def xpath(data):
    text = data.decode(errors="replace")
    config.xpath_paths(SCHEMA, text, {})
    config.xpath_filter(SCHEMA, TREE, text, {}, max_steps=20_000)


TARGETS = [edit_config, json_value, path, xpath]
_CONFIG = '<c xmlns="urn:test:rich" xmlns:r="urn:test:rich" xmlns:y="urn:ietf:params:xml:ns:yang:1">{}</c>'
SEEDS = [
    (edit_config, _CONFIG.format(config.to_xml(SCHEMA.root, TREE))),
    (
        edit_config,
        _CONFIG.format(
            '<types operation="replace"><ratio>1.5</ratio><steps y:insert="first">1</steps></types>'
        ),
    ),
    (
        edit_config,
        _CONFIG.format(
            """<policy><rule y:insert="after" y:key="[r:name='z']"><name>n</name></rule></policy>"""
        ),
    ),
    (json_value, json.dumps(DOCUMENT)),
    (
        json_value,
        '{"types": {"ratio": 1.5e1, "either": 1, "pointer": "/motto", "prefix": "::1/64", "mark": [null]}}',
    ),
    (path, "/rich:routes/route[prefix='10.0.0.0/8'][table='1']/port"),
    (path, "/policy/rule[name=concat('z',\"'\")]/ports[.='a']"),
    (xpath, "//port[re-match(name, '[a-c]+') and count(lane) > 1 mod 2]/following-sibling::*[last()] | /"),
    (xpath, "deref(//route/port)/..//text()[substring(., 1, round(2.5)) = translate(name(..), 'a', 'b')]"),
    (xpath, "//*[derived-from(., 'r:fibre') or bit-is-set(., 'a') or enum-value(.) = sum(current()//id)]"),
]


def test_one_input(data):
    try:
        if data:
            TARGETS[data[0] % len(TARGETS)](data[1:])
    except config.DataError as error:
        str(error).encode()


if __name__ == "__main__":
    corpus = tempfile.mkdtemp(prefix="ddcos-fuzz-")
    for number, (target, text) in enumerate(SEEDS):
        Path(corpus, str(number)).write_bytes(bytes([TARGETS.index(target)]) + text.encode())
    atheris.Setup([*sys.argv, f"-artifact_prefix={corpus}/", corpus], test_one_input)
    atheris.Fuzz()
