import json
import re
import subprocess
import warnings
from pathlib import Path

from tests.support import missing, require

# The classic format is the one that older Grafanas load too.
with warnings.catch_warnings():
    warnings.filterwarnings("ignore", "Prefer using dashboardv2")
    from deploy.grafana.build import FOLDER, documents

# The JSON holds an enum's value where TypeScript wants its name, and each kind of panel has its own options.
TYPES = """
import type { Dashboard, Panel, FieldConfig } from "@grafana/schema";
import type * as stat from "panels/stat";
import type * as table from "panels/table";
import type * as timeseries from "panels/timeseries";
type Json<T> = T extends string ? `${T}` : T extends object ? { [K in keyof T]: Json<T[K]> } : T;
type Fields<Custom> = Omit<NonNullable<Panel["fieldConfig"]>, "defaults">
  & { defaults: Omit<FieldConfig, "custom"> & { custom?: Custom } };
type Of<Type, Options, Custom> = Omit<Panel, "type" | "options" | "fieldConfig">
  & { type: Type; options?: Options; fieldConfig?: Fields<Custom> };
type Known = Of<"stat", stat.Options, never> | Of<"table", table.Options, table.FieldConfig>
  | Of<"timeseries", timeseries.Options, timeseries.FieldConfig>;
type Checked = Json<Omit<Dashboard, "panels"> & { panels: Known[] }>;
"""


def test_the_committed_dashboards_are_what_their_source_builds():
    assert {path.name: path.read_text() for path in FOLDER.iterdir()} == documents()


def test_dashboards_fit_grafanas_published_schema_and_damaged_ones_do_not(tmp_path):
    tsc = Path(require("tsc")).resolve()
    types = tsc.parents[2] / "@grafana/schema/dist/types"
    if not types.exists():
        missing("@grafana/schema is not installed beside typescript")
    whole = documents()
    damaged = {
        "misspelt": whole["overview.json"].replace('"gridPos"', '"gridPosition"'),
        "mistyped": whole["links.json"].replace('"showLegend": true', '"showLegend": "yes"'),
        "unknown": whole["box.json"].replace('"graphMode": "none"', '"graphMode": "flat"'),
    }
    for name, text in (whole | damaged).items():
        (tmp_path / f"{name}.ts").write_text(f"{TYPES}export const page: Checked = {text};")
    paths = {
        "@grafana/schema": [f"{types}/index.d.ts"],
        "panels/*": [f"{types}/raw/composable/*/panelcfg/x/types.gen.d.ts"],
    }
    options = {
        "strict": True,
        "noEmit": True,
        "skipLibCheck": True,
        "lib": ["es5"],
        "types": [],
        "paths": paths,
    }
    (tmp_path / "tsconfig.json").write_text(json.dumps({"compilerOptions": options}))
    found = subprocess.run([tsc, "--pretty", "false"], cwd=tmp_path, capture_output=True, text=True).stdout
    assert set(re.findall(r"^(\S+)\.ts\(", found, re.MULTILINE)) == damaged.keys(), found


def test_fabric_wide_panels_read_no_series_per_port_or_link_and_draw_no_line_per_box():
    per_port = re.compile(r"(?<!:)\bddcos_(port_|class_|pfc_|optic_|fabric_link_(?!out_of_service))")
    for name in ("overview", "links", "congestion", "controller"):
        for panel in json.loads((FOLDER / f"{name}.json").read_text())["panels"]:
            for target in panel["targets"]:
                assert not per_port.search(target["expr"]), panel["title"]
                if panel["type"] == "table" or "box}}" in target.get("legendFormat", ""):
                    assert re.search(r"(top|bottom)k\(", target["expr"]), panel["title"]
