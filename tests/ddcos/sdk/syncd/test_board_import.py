"""`ddcos board import`, on made-up folders in the shapes of SONiC's."""

import json

import pytest

from ddcos.sdk.syncd.board import load_board
from tests.lab.direct import run_here

COLUMNS = "# name lanes alias index role speed asic_port_name core_id core_port_id num_voq"


def run(*arguments):
    return run_here(list(map(str, arguments)), {})


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def device(folder, chips=2, cages=18, channels=1, lanes=192):
    write(folder / "default_sku", "Box-A t1\n")
    write(folder / "asic.conf", "".join(f"DEV_ID_ASIC_{n}=0{6 + n}:00.0\n" for n in range(chips)))
    switches = [{"index": n, "hwinfo": f"0{6 + n}:00.0"} for n in range(chips)]
    for sku in (folder / "Box-A", folder / "Box-B"):
        write(
            sku / "fabric_port_config.ini",
            "# name lanes isolateStatus\n" + "".join(f"Fabric{n}\t{n}\tFalse\n" for n in range(lanes)),
        )
        for chip in range(chips):
            write(sku / str(chip) / "context_config.json", json.dumps({"CONTEXTS": [{"switches": switches}]}))
            rows = []
            for n in range(cages * channels):
                name, optic = f"Ethernet{4 * (chip * cages * channels + n)}", chip * cages + n // channels + 1
                speed = 400000 // channels**2
                rows.append(f"{name} {2 * n},{2 * n + 1} x {optic} Ext {speed} x {n % 2} {n + 1} 8")
            if cages:
                rows += [
                    "Ethernet-Rec0 220 x 98 Rec 10000 x 1 120 8",
                    "Ethernet-IB0 219 x 99 Inb 10000 x 0 119 8",
                ]
                write(sku / str(chip) / "port_config.ini", "\n".join([COLUMNS, *rows]))
    return folder


def imported(folder, *options, chip=1):
    path = folder / "board.yaml"
    result = run("board", "import", folder, "--serial", "0123", "--output", path, *options)
    assert result.returncode == 0, result.stderr
    return load_board(str(path), chip)


def test_a_line_cards_second_chip_becomes_an_ncp(tmp_path):
    board = imported(device(tmp_path), "--chip", "2")
    file = board.file
    assert (file.platform, board.serial, file.switch_index, file.hardware_info) == (
        "ncp-18x400g",
        "0123",
        1,
        "07:00.0",
    )
    assert (board.link_lanes[39], file.recycle.lanes) == ((156, 157, 158, 159), (219,))
    assert (file.ports["eth2"].lanes, file.optics["eth2"], file.sonic_ports["eth2"]) == (
        (2, 3),
        20,
        "Ethernet76",
    )


def test_ports_that_share_an_optic_are_channels_of_a_cage(tmp_path):
    file = imported(device(tmp_path, channels=2)).file
    assert (list(file.ports)[:3], file.ports["eth1/2"].speed_gbps) == (["eth1/1", "eth1/2", "eth2/1"], 100)


def test_the_order_of_rows_and_the_case_of_a_role_rename_no_port(tmp_path):
    clean = imported(device(tmp_path / "clean", channels=2)).file
    path = device(tmp_path / "edited", channels=2) / "Box-A/0/port_config.ini"
    path.write_text("\n".join(sorted(path.read_text().replace("Ext", "ext", 1).split("\n"))))
    assert imported(tmp_path / "edited").file == clean


def test_a_cage_that_is_left_out_is_named(tmp_path):
    path = device(tmp_path) / "Box-A/0/port_config.ini"
    path.write_text(path.read_text().replace("Ethernet8 ", "#Ethernet8 "))
    assert "no port has index 3, so eth3 is the cage of index 4" in run("board", "import", tmp_path).stderr


def test_a_box_with_two_fabric_chips_has_both_in_one_file(tmp_path):
    board = imported(device(tmp_path, cages=0, lanes=512), chip=2)
    assert (board.platform.name, board.own.hardware_info, board.link_name(0)) == (
        "ncf-128x800g",
        "07:00.0",
        "fab1.3",
    )


def test_a_box_that_fits_no_platform_gets_one(tmp_path, monkeypatch):
    (tmp_path / "platforms").mkdir()
    monkeypatch.setenv("DDCOS_PLATFORMS", str(tmp_path / "platforms"))
    platform = imported(device(tmp_path, cages=0), "--platforms", tmp_path / "platforms").platform
    assert (platform.name, platform.fabric_ports) == ("ncf-box-a", 48)


def test_files_saved_on_windows_read_the_same(tmp_path):
    clean = imported(device(tmp_path / "clean")).file
    for path in device(tmp_path / "windows").rglob("*.*"):
        path.write_bytes(path.read_text().replace("\n", "\r\n").encode("utf-16"))
    assert imported(tmp_path / "windows").file == clean


@pytest.mark.parametrize(
    ("options", "spoil", "message"),
    [
        (["--sku", "Box-C"], None, "no port layout 'Box-C'"),
        (["--chip", "3"], None, "--chip from 1 to 2"),
        (["--platform", "ncp-36x200g"], None, "18 host cages, not 36"),
        ([], ("default_sku", None), "--sku with one of Box-A, Box-B"),
        ([], ("Box-A/fabric_port_config.ini", None), "no way into a cell fabric"),
        (
            [],
            ("Box-A/0/port_config.ini", f"{COLUMNS}\nEthernet0 1;2 x 1 Ext 1000 x 0 1 8"),
            "port_config.ini:2: lanes",
        ),
        ([], ("Box-A/0/port_config.ini", f"{COLUMNS}\nEthernet0 1 x 1 Ex 1000 x 0 1 8"), "role is 'Ex'"),
        ([], ("Box-A/0/port_config.ini", f"{COLUMNS}\nEthernet0 1 x 1 Ext 800 x 0 1 8"), "in Mb/s"),
        ([], ("Box-A/0/port_config.ini", COLUMNS), "lists no ports"),
        ([], ("Box-A/0/context_config.json", "{"), "is not JSON"),
    ],
)
def test_what_cannot_be_imported_is_named(tmp_path, options, spoil, message):
    device(tmp_path)
    if spoil:
        (tmp_path / spoil[0]).write_text(spoil[1]) if spoil[1] else (tmp_path / spoil[0]).unlink()
    result = run("board", "import", tmp_path, *options)
    assert result.returncode == 2 and message in result.stderr


def test_a_board_file_that_was_edited_is_not_replaced_unasked(tmp_path):
    write(path := tmp_path / "board.yaml", "mine")
    assert run("board", "import", device(tmp_path), "--output", path).returncode == 1
    assert run("board", "import", tmp_path, "--output", path, "--overwrite", "--dry-run").returncode == 0
    assert path.read_text() == "mine"
