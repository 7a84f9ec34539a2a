"""Nodes in qmat check, bench and info: what is run and reported, and which flaws are caught."""

import csv
import itertools
import json
import math
import re
import shlex
from pathlib import Path

from harness import cases, fakes, main, only_plugin, qmat, refused

NODES = ["copy", "get_rows", "set_rows", "add", "mul", "scale", "activation", "glu"]
NODES += ["rms_norm", "layer_norm", "rope", "softmax", "attention", "sub", "div", "add_id"]
NODES += ["l2_norm", "reduce", "top_k", "router", "ssm_conv", "ssm_scan", "gated_delta_net"]
NODES += ["weighted_sum", "norm_rope"]

# As in flawed_nodes.c.
FLAWS = [
    "none",
    "sums in f16",
    "skips the tail of a row",
    "skips the last key",
    "writes past a row",
    "ignores the last source",
    "ignores strides",
    "flips a low bit",
    "flips every other run",
    "flips for one token",
    "declines f16",
    "flips a bit of dst2",
]


def flawed(flaw):
    """Options for qmat(). There is no known answer, so that it is the command that finds a flaw."""
    options = only_plugin("flawed_nodes")
    options["env"]["QMAT_SETTINGS"] = f"core.known_answers=0,flawed.flaw={FLAWS.index(flaw)}"
    return options


def check(*options, **more):
    return qmat("check", *options, **more).stdout


def groups(*options, **more):
    return {name.split("/")[0] for name in check("--list", *options, **more).split()}


def bench(*options, **more):
    done = qmat("bench", "--warmup", 0, "--csv", *options, **more)
    return list(csv.DictReader(done.stdout.splitlines()))


def test_every_node_is_checked_by_default():
    assert groups() > set(NODES) and groups("--op", "nodes") == set(NODES)
    assert groups("--op", "rope,GLU") == {"rope", "glu"}
    assert groups("--op", "mul_mat") == groups() - {*NODES, "fused_mul_mat", "fused_experts"}


def test_narrowed_runs_keep_to_the_products():
    assert not groups("--type", "f16") & set(NODES)
    assert groups("--case", "random,tails") == {"values", "shapes", "experts"}
    assert groups("--case", "rope,softmax/sinks") == {"rope", "softmax"}
    assert groups("--op", "add", "--case", "tails") == {"add"}


def test_names_the_plugin_of_each_node():
    output = check("--case", "add/tails,mul/tails", "--type", "f32", **fakes("nodes", "vendor-add"))
    assert "ok 1 - add/tails f32 (nodes, vendor-add)\nok 2 - mul/tails f32 (nodes)\n" in output


def test_plugin_with_products_only_passes():
    output = check("--precision", "fast", **fakes("generic"))
    assert "SKIP" not in output
    for name in NODES:
        assert f"# {name}: not checked, since no plugin offers it\n" in output


def test_op_that_nothing_serves_fails_if_it_is_named():
    output = check("--op", "rope", status=1, **fakes("generic"))
    assert "no case of rope was served" in output and "no plugin offers it" in output
    assert "rope" in groups("--strict", **fakes()) and "rope" not in groups(**fakes())


def test_declined_cases_are_counted_and_fail_if_strict():
    output = check("--case", "scale/random", **flawed("declines f16"))
    assert "ok 2 - scale/random f16 (no plugin) # SKIP declined\n" in output
    assert "it has no f16" in output and "# 2 passed, 0 failed, 1 declined\n" in output
    assert "# scale: 2 ran, 1 declined, 0 declined in part\n" in output
    output = check("--case", "scale/random", "--strict", status=1, **flawed("declines f16"))
    assert "not ok 2 - scale/random f16" in output and "# 2 passed, 1 failed\n" in output


def test_case_that_is_declined_in_part():
    options = ("--case", "add/tails", "--type", "f32")
    output = check(*options, **fakes("vendor-add"))
    assert "ok 1 - add/tails f32 (vendor-add)\n#   declined 14 of 26" in output
    check(*options, "--strict", status=1, **fakes())


def test_failed_known_answer_is_no_decline():
    output = check("--op", "add", "--case", "random", status=1, **fakes("wrong-add"))
    assert "known-answer" in output and "SKIP" not in output


CAUGHT = [
    ("sums in f16", "attention/sums-in-f32", "f16", "should be 100"),
    ("skips the tail of a row", "scale/tails", "f32", "element 4 is nan"),
    ("skips the tail of a row", "copy/strided", "f16", "wrong"),
    ("skips the last key", "attention/long-cache", "q8_0", "precision default: "),
    ("skips the last key", "attention/every-key-counts", "f16", "kv=2051 heads=1, precision def"),
    ("writes past a row", "scale/strided", "f16", "wrote outside the result"),
    ("writes past a row", "glu/offset-of-one", "f32", "wrote outside the result"),
    ("ignores the last source", "attention/random", "f16", "precision default: "),
    ("ignores the last source", "attention/sinks", "f16", "precision default: "),
    ("ignores the last source", "rope/factors", "f32", "rows are wrong"),
    ("ignores the last source", "layer_norm/random", "bf16", "rows are wrong"),
    ("ignores the last source", "softmax/sinks", "f32", "rows are wrong"),
    ("ignores the last source", "router/bias", "f32", "rows are wrong"),
    ("ignores strides", "glu/strided", "f32", "rows are wrong"),
    ("flips a low bit", "copy/to-type", "f16", "element 0 is"),
    *[
        ("flips a low bit", "copy/to-type", name, "is quantized to")
        for name in ("q8_0", "q4_0", "q4_1", "q5_0", "q5_1", "iq4_nl")
    ],
    ("flips a low bit", "set_rows/random", "f32", "no index names it"),
    ("flips a low bit", "top_k/ties", "f32", "element 0 is"),
    ("flips a bit of dst2", "router/ties", "f32", "in dst2, 1 of 6 rows are wrong"),
    ("flips a bit of dst2", "ssm_scan/in-place", "f32", "in dst2, 1 of 30 rows are wrong"),
    ("flips every other run", "rms_norm/random", "f32", "a second run gave other bits"),
    ("flips for one token", "softmax/rows-are-independent", "f32", "one token at a time gave"),
]


@cases({f"{row[0]}, by {row[1]} on {row[2]}": row for row in CAUGHT})
def test_catches_a_kernel_that(case):
    flaw, name, type_name, message = case
    precision = "exact" if "independent" in name else "default"
    options = ("--case", name, "--type", type_name, "--precision", precision)
    assert f"ok 1 - {name} {type_name} (flawed)\n" in check(*options, **flawed("none"))
    output = check(*options, status=1, **flawed(flaw))
    assert f"not ok 1 - {name} {type_name} (flawed)\n" in output and message in output, output


def test_says_how_to_repeat_a_failure():
    output = check("--op", "scale", "--type", "f16", status=1, **flawed("skips the tail of a row"))
    command = shlex.split(re.findall("to repeat: (.*)", output)[0])
    assert "1..1\n" in check(*command[2:], status=1, **flawed("skips the tail of a row"))


def test_bench_times_every_node():
    rows = bench("--op", "nodes", "--n", 2, "--k", 64, "--kv", 32)
    assert [row["op"] for row in rows] == NODES
    assert ",".join(rows[0]) == (
        "op,plugin,precision,type,m,n,k,us,GB/s,TFLOP/s,error,shape,"
        "device,device_name,driver,version"
    )
    assert all(row["plugin"] == "cpu" and float(row["us"]) > 0 for row in rows)


def test_bench_attention():
    options = ("--heads", "2,4", "--kv-heads", 2, "--head-size", 32, "--kv", "8,16", "--n", 4)
    rows = bench("--op", "attention", *options, "--type", "f16,q8_0")
    assert [(row["type"], row["shape"], row["m"]) for row in rows] == [
        (name, f"heads={heads} kv-heads=2 batch=1 mask=causal", kv)
        for name, heads, kv in itertools.product(["f16", "q8_0"], [2, 4], ["8", "16"])
    ]
    (unmasked,) = bench("--op", "attention", *options, "--heads", 2, "--kv", 8, "--mask", "none")
    for row, pairs in [(rows[0], 5 + 6 + 7 + 8), (unmasked, 4 * 8)]:
        flops = 2 * pairs * (32 + 32) * 2
        assert math.isclose(float(row["TFLOP/s"]), flops / float(row["us"]) / 1e6, rel_tol=0.01)


def test_bench_sweeps_and_gives_a_wrong_result_no_time():
    Path("sweep").write_text("-\nflawed.flaw=2\nflawed.flaw=4\n")
    options = ("--op", "scale", "--k", 67, "--n", 3, "--sweep", "sweep")
    right, short, long = bench(*options, status=1, **flawed("none"))
    assert right["us"] and not right["note"] and list(right)[-7:-4] == ["settings", "note", "shape"]
    assert not short["us"] and "rows are wrong" in short["note"]
    assert not long["us"] and long["note"] == "wrote outside the result"


def test_bench_fails_where_nothing_serves():
    refused("bench", "--op", "rope", saying="no plugin offers it", **fakes("generic"))


def test_bench_selects_products_by_name():
    rows = bench("--op", "mul_mat_id,mul_mat_plain", "--type", "f16", "--m", 8, "--k", 32, "--n", 1)
    assert [row["op"] for row in rows] == ["mul_mat_id", "mul_mat_plain"] and "shape" not in rows[0]


def test_info_lists_what_serves_each_node():
    options = fakes("nodes", "vendor-add")
    (device,) = json.loads(qmat("info", "--json", **options).stdout)["devices"]
    assert sorted(name for entry in device["nodes"] for name in entry["ops"]) == sorted(NODES)
    (add,) = [entry for entry in device["nodes"] if entry["ops"] == ["add"]]
    (group,) = add["groups"]
    assert group["types"] == ["f32", "f16", "bf16"]
    answers = [(choice["plugin"], choice["serves"]) for choice in group["choices"]]
    assert answers == [("vendor-add", True), ("nodes", False)]
    assert "  add:\n    f32, f16, bf16:\n      vendor-add serves" in qmat("info", **options).stdout


main(globals())
