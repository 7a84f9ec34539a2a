"""qmat bench: its rows and their arithmetic, never its speed."""

import csv
import itertools
import json
import math
from pathlib import Path

from harness import ORIGIN, cases, fakes, main, only_plugin, origin, qmat, refused, unchecked_fakes

SMALL = ("bench", "--warmup", 0, "--m", 256, "--k", 512)
COLUMNS = ["op", "plugin", "precision", "type", "m", "n", "k", "us", "GB/s", "TFLOP/s", "error"]


def bench(*options, **more):
    return list(csv.DictReader(qmat(*SMALL, "--csv", *options, **more).stdout.splitlines()))


def assert_rates(row, weight_bytes, columns):
    us = float(row["us"])
    assert math.isclose(float(row["GB/s"]), weight_bytes / us / 1e3, abs_tol=0.051, rel_tol=0.01)
    assert math.isclose(float(row["TFLOP/s"]), 2 * 256 * 512 * columns / us / 1e6, rel_tol=0.01)


def test_a_row_for_each_combination():
    rows = bench("--type", "Q4_K,f16", "--n", "1-2,5", "--precision", "fast,exact")
    assert list(rows[0]) == COLUMNS + ORIGIN
    assert [(row["type"], row["n"], row["precision"]) for row in rows] == list(
        itertools.product(["q4_K", "f16"], "125", ["fast", "exact"])
    )
    for row in rows:
        assert (row["op"], row["plugin"], row["m"], row["k"]) == ("mul_mat", "cpu", "256", "512")
        assert 0 < float(row["error"]) < 1e-5
        assert_rates(row, 256 * {"q4_K": 288, "f16": 1024}[row["type"]], int(row["n"]))


EXPERTS = ("--op", "fused_experts", "--experts", 4, "--used", 2, "--n", 1)


def test_fused_experts_count_the_experts_in_use():
    (row,) = bench(*EXPERTS)
    assert row["shape"] == "2 of 4 experts" and 0 < float(row["error"]) < 1e-5
    assert_rates(row, 2 * 3 * 256 * 288, 2 * 3)


def test_wrong_fused_experts_get_no_time():
    (row,) = bench(*EXPERTS, status=1, **unchecked_fakes("drops-experts"))
    assert not row["us"]


TYPED = {
    "--type": ("q8_0,q4_K", " Q8_0 , q4_k"),
    "--precision": ("fast,exact", "FAST, Exact "),
    "--n": ("1-2,5", "1 - 2 , 5"),
    "--op": ("mul_mat,add", "MUL_MAT, Add"),
    "--device": ("cpu:0", " CPU : 0"),
    "--plugin": ("cpu", "CPU "),
    "--settings": ("cpu.threads=1", "CPU.Threads = 1"),
    "--warmup": ("0", " 0 "),
}


@cases({option: option for option in TYPED})
def test_typed_by_hand(option):
    clean, typed = (
        [[row[column] for column in [*COLUMNS[:7], "error"]] for row in rows]
        for rows in (bench("--type", "f16", "--n", 1, option, form) for form in TYPED[option])
    )
    assert clean and typed == clean


def test_variables_and_words_typed_by_hand():
    variables = {"QMAT_DEVICE": "CPU", "QMAT_SETTINGS": "CPU.THREADS = 1"}
    assert len(bench("--plain", "--type", " ALL", "--n", 1, plugin=" Cpu", env=variables)) >= 3
    (row,) = bench("--op", "Softmax", "--n", 1, "--mask", " OPEN")
    assert "open" in row["shape"]
    listed = qmat("CHECK", "--list", "--case", "Shapes / Tails , DECODE").stdout
    assert listed == qmat("check", "--list", "--case", "shapes/tails,decode").stdout


def test_all_types():
    assert len({row["type"] for row in bench("--type", "all", "--n", 1, "--m", 8)}) == 29


def test_experts_count_only_those_used():
    (row,) = bench("--type", "f32", "--n", 1, "--experts", 16, "--used", 3)
    assert row["op"] == "mul_mat_id"
    assert_rates(row, 3 * 256 * 512 * 4, 3)


def test_plain_with_broadcast():
    rows = bench("--plain", "--type", "all", "--n", 3, "--batch", 4, "--weight-batch", 2)
    assert [(row["op"], row["plugin"], row["type"]) for row in rows] == [
        ("mul_mat_plain", "cpu", name) for name in ("f32", "f16", "bf16")
    ]
    assert_rates(rows[0], 2 * 256 * 512 * 4, 3 * 4)


def test_json_has_what_csv_has():
    options = ("--type", "q8_0", "--n", "1,3")
    rows = json.loads(qmat(*SMALL, "--json", *options).stdout)["rows"]
    for row, line in zip(rows, bench(*options), strict=True):
        assert [row[name] for name in ORIGIN] == [line[name] for name in ORIGIN] == origin()
        assert [str(row[name]) for name in COLUMNS[:7]] == [line[name] for name in COLUMNS[:7]]
        assert row["error"] == float(line["error"]) and isinstance(row["n"], int)
        assert_rates(row, 256 * 544, row["n"])


def test_json_of_a_wrong_result():
    options = ("--json", "--type", "q8_0", "--n", 2024)
    (row,) = json.loads(
        qmat(*SMALL, *options, status=1, **unchecked_fakes("skips-last-tile")).stdout
    )["rows"]
    assert row["us"] is row["error"] is None and "error inf" in row["note"]


def test_several_plugins_take_turns():
    plugins = unchecked_fakes("generic", "writes-past-end")
    options = ("--type", "q8_0", "--n", 1, "--m", "33,65", "--plugin")
    rows = bench(*options, "writes-past-end, Generic", status=1, **plugins)
    assert [(row["m"], row["plugin"], bool(row["us"])) for row in rows] == [
        (m, name, name == "generic")
        for m in ("33", "65")
        for name in ("writes-past-end", "generic")
    ]
    assert not refused(*SMALL, *options, "generic,absent", saying='"absent"', **plugins).stdout


def test_table():
    device, heading, row = qmat(*SMALL, "--type", "q8_0", "--n", 1).stdout.splitlines()
    assert device.startswith("cpu:0") and heading.split() == COLUMNS
    assert len(row.split()) == len(COLUMNS)


def test_write_outside_the_result_gets_no_time():
    (row,) = bench("--type", "q8_0", "--n", 1, "--m", 33, status=1, **fakes("writes-past-end"))
    assert row["plugin"] == "writes-past-end"
    assert row["us"] == row["GB/s"] == row["TFLOP/s"] == ""


def test_sampled_check_sees_a_missing_tile():
    options = ("--type", "q8_0", "--n", 2024)
    (row,) = bench(*options, status=1, **unchecked_fakes("skips-last-tile"))
    assert (row["us"], row["error"]) == ("", "inf")


def sweep(lines, status):
    Path("sweep").write_bytes(lines.encode())
    tunable = only_plugin("tunable")
    return bench("--type", "f32", "--n", 1, "--sweep", "sweep", status=status, **tunable)


def test_sweep_goes_on_after_settings_that_are_declined():
    rows = sweep(
        "# a comment\n  tunable.mode=1  # another\r\n\n-\ntunable.mode=1,tunable.mode=0", 0
    )
    assert list(rows[0]) == [*COLUMNS, "settings", "note", *ORIGIN]
    assert [(row["settings"], bool(row["us"])) for row in rows] == [
        ("tunable.mode=1", False),
        ("", True),
        ("tunable.mode=1,tunable.mode=0", True),
    ]
    assert rows[0]["note"] == '\'=mode "1", which is too much'  # not a formula


def test_sweep_with_a_wrong_result_fails():
    rows = sweep("-\ntunable.mode=2\n-\n", 1)
    assert [bool(row["us"]) for row in rows] == [True, False, True]
    assert "is nan" in rows[1]["note"]


@cases(
    {
        "a byte order mark": "\ufeff-\r\ntunable.mode=1\r\n",
        "CR alone": "-\rtunable.mode=1\r",
        "capitals and blanks": " - \nTunable.Mode = 0 , TUNABLE.MODE = 1",
    }
)
def test_sweep_as_an_editor_saves_it(lines):
    assert [bool(row["us"]) for row in sweep(lines, 0)] == [True, False]


@cases(
    {
        "unknown": (b"-\r\nabsent=1\r\n", "sweep, line 2"),
        "only comments": (b"# nothing\n", "no settings"),
        "empty": (b"", "no settings"),
        "UTF-16": ("-\n".encode("utf-16"), "UTF-16"),
        "UTF-16 with no mark": ("-\n".encode("utf-16-le"), "zero byte"),
    }
)
def test_bad_sweep_stops_before_any_row(case):
    Path("sweep").write_bytes(case[0])
    assert refused(*SMALL, "--sweep", "sweep", saying=case[1]).stdout == ""


main(globals())
