"""qmat tune and qmat bench on a model, on a device whose best settings are known."""

import csv
import json
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import clocked
import harness
import numpy as np
from clocked import BEST, cases, entries, main, text_with, times, tuning_file, write
from models import Tensor, Type, header, write_bytes, write_model

RELEASED = (Path(__file__).parent / "released.txt").read_text()
GAMBLE = f"{BEST} clocked.gamble=1"
TILED = "clocked.own=16 clocked.tile=16"
ATTENTION = "attention(kv=129-256,dk=32,dv=32,heads=4,kv_heads=1,batch=1) f16"


def matrix(*shape, kind=Type.Q4_0):
    return np.zeros(shape, np.float32), kind


def layer(number, experts=0):
    """V has either of two types, as in Q4_K_M."""
    stack, suffix = ((experts,), "_exps") if experts else ((), "")
    tensors = {
        "attn_norm": np.ones(512, np.float32),
        "attn_q": matrix(128, 512),
        "attn_k": matrix(32, 512),
        "attn_v": matrix(32, 512, kind=Type.Q5_0 if number % 2 else Type.Q4_0),
        "attn_output": matrix(512, 128),
        "ffn_norm": np.ones(512, np.float32),
        f"ffn_gate{suffix}": matrix(*stack, 64 if experts else 160, 512),
        f"ffn_up{suffix}": matrix(*stack, 64 if experts else 160, 512),
        f"ffn_down{suffix}": matrix(*stack, 512, 64 if experts else 160),
    }
    if experts:
        tensors["ffn_gate_inp"] = np.zeros((experts, 512), np.float32)
    return {f"blk.{number}.{name}.weight": tensor for name, tensor in tensors.items()}


def describe(writer, kv_heads=1):
    writer.add_head_count(4)
    writer.add_head_count_kv(kv_heads)
    writer.add_key_length(32)
    writer.add_value_length(32)
    writer.add_expert_used_count(2)


def model(configure=describe, experts=0, more=None, **options):
    tensors = {"token_embd.weight": matrix(96, 512), "output.weight": matrix(64, 512)}
    tensors |= layer(0, experts) | layer(1, experts) | (more or {})
    return write_model("model.gguf", tensors, configure, **options)


def qmat(command, *arguments, env=None, path="model.gguf", **options):
    env = {"CLOCKED_LAYERS": "1", **(env or {})}
    return clocked.qmat(command, path, "--n", 1, *arguments, env=env, **options)


def bench(*arguments, **options):
    done = qmat("bench", "--csv", "--warmup", 0, *arguments, **options)
    return list(csv.DictReader(done.stdout.splitlines()))


def percents(*arguments, **options):
    return [(row["layer"], round(float(row["us"]) / 1000)) for row in bench(*arguments, **options)]


def pick(rows, *columns):
    return [tuple(row[column] for column in columns) for row in rows]


def tuned(ops, settings, n=1):
    return f"tuned clocked {ops} default {n} {settings}"


QKV, GATE_UP = "attn_q+attn_k+attn_v", "ffn_gate+ffn_up"


def test_bench_has_each_distinct_op_once_and_the_costliest_first():
    model()
    rows = bench()
    assert pick(rows, "layer", "op", "type", "m", "k", "count") == [
        (GATE_UP, "fused_mul_mat", "q4_0", "320", "512", "2"),
        ("ffn_down", "fused_mul_mat", "q4_0", "512", "160", "2"),
        ("attn_output", "fused_mul_mat", "q4_0", "512", "128", "2"),
        ("attention", "attention", "f16", "256", "32", "2"),
        (QKV, "fused_mul_mat", "q4_0", "192", "512", "1"),
        (QKV, "fused_mul_mat", "q4_0", "192", "512", "1"),
        ("output", "mul_mat", "q4_0", "64", "512", "1"),
    ]
    assert rows[4]["shape"] == "norm q4_0:128+rope q4_0:32+rope+cache q5_0:32+cache"
    assert all(float(row["error"]) < 1e-3 for row in rows)
    text = qmat("bench", "--warmup", 0).stdout
    assert "Total at n=1, precision default, on clocked: 1100000.00 us" in text


def test_outliers_are_checked_but_not_timed():
    model()
    done = qmat("tune", "--op", "mul_mat", env={"CLOCKED_OUTLIERS": "1"})
    assert "clocked.outliers=2: the result is wrong" in done.stderr
    assert entries() == [tuned("mul_mat(m=64,k=512,batch=1) q4_0", GAMBLE)]


def judge_tuning(layers, rates):
    """By bench/tune_report.py. Both are pairs, of before and after."""
    for when, text, rate in zip(("before", "after"), layers, rates, strict=True):
        Path(f"layers-{when}.csv").write_text(text)
        Path(f"rates-{when}.csv").write_text(f"model,test,backend,tokens_per_s\nm,tg8,qmat,{rate}")
    command = [sys.executable, Path(__file__).parents[2] / "bench/tune_report.py", "."]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert bool(done.returncode) == bool(done.stderr)
    return done.stderr


def test_the_report_on_tuning_names_what_got_slower():
    model()
    untuned = qmat("bench", "--csv", "--warmup", 0).stdout
    write(text_with(tuned("fused_mul_mat(m=512,k=160) q4_0", "clocked.gamble=1")))
    worse = qmat("bench", "--csv", "--warmup", 0).stdout
    qmat("tune")
    better = qmat("bench", "--csv", "--warmup", 0).stdout
    assert judge_tuning((untuned, better), (5, 6)) == ""
    assert judge_tuning((untuned, better), (5, 5)) == "tg8 is no faster\n"
    assert judge_tuning((untuned, worse), (5, 6)) == "ffn_down at n=1 is slower\n"
    assert "need the same rows" in judge_tuning((untuned, ""), (5, 6))


def test_bench_in_json_and_in_csv_agree():
    model()
    report = json.loads(qmat("bench", "--json", "--warmup", 0).stdout)
    rows = bench()
    assert [row["count"] for row in report["rows"]] == [int(row["count"]) for row in rows]
    for columns in (("layer", "op", "shape", "tuned"), harness.ORIGIN):
        assert pick(report["rows"], *columns) == pick(rows, *columns)
    assert (rows[0]["device_name"], rows[0]["driver"]) == ("Clock", "1.0")


def test_bench_compares_plugins_on_the_same_ops():
    """The cpu plugin fuses nothing, so both get separate products."""
    model()
    Path("both").mkdir()
    for plugin in ("tests/tuning/.libs/clocked.so", "plugins/cpu/.libs/cpu.so"):
        shutil.copy(harness.built(plugin), "both")
    rows = bench("--plugin", "clocked,cpu", env={"QMAT_PLUGIN_PATH": str(Path("both").absolute())})
    assert pick(rows, "plugin", "device") == [("clocked", "clocked:0"), ("cpu", "cpu:0")] * 8
    assert pick(rows[::2], "op", "type", "m", "k") == pick(rows[1::2], "op", "type", "m", "k")
    assert sum(int(row["count"]) for row in rows[::2] if row["op"] == "mul_mat") == 15


def test_a_prompt_needs_no_logits_and_the_options_choose_the_cache():
    model()
    assert not any(
        row["layer"] == "output" for row in bench("--n", 33, "--op", "mul_mat,attention")
    )
    rows = bench("--op", "attention", "--n", "1,40", "--kv", "8,48", "--cache-type", "q8_0")
    assert pick(rows, "type", "n", "m") == [
        ("q8_0", "1", "48"),
        ("q8_0", "1", "8"),
        ("q8_0", "40", "256"),
        ("q8_0", "40", "48"),
    ]


def test_each_op_gets_its_own_best_and_the_next_process_uses_it():
    """The gamble pays only on 64 rows, and the tile does not fit the shorter rows. Attention needs
    two changes at once, since one alone sends it to another kernel."""
    model()
    done = qmat("tune")
    assert entries() == [
        tuned("fused_mul_mat(m=320,k=512,matrices=2) q4_0", BEST),
        tuned("fused_mul_mat(m=192,k=512,matrices=3) q4_0", BEST),
        tuned("fused_mul_mat(m=512,k=160,matrices=1) q4_0", "clocked.kernel=1"),
        tuned("fused_mul_mat(m=512,k=128,matrices=1) q4_0", "clocked.kernel=1"),
        tuned(ATTENTION, TILED),
        tuned("mul_mat(m=64,k=512,batch=1) q4_0", GAMBLE),
    ]
    shares = [int(share) for share in re.findall(r" (\d+)% ", done.stdout)]
    assert shares == sorted(shares, reverse=True) and 97 <= sum(shares) <= 103
    for label in (GATE_UP, "attention", "output"):
        assert re.search(f"{re.escape(label)} at n=1.*cheat=1.*: the result is wrong", done.stderr)
    assert [time for _, time in percents()] == [40, 80, 80, 70, 40, 40, 24]
    assert bench()[-1]["tuned"] == GAMBLE
    assert times("--m", "64,320") == [24, 100], "other shapes stay with the planner"
    before = tuning_file().read_text()
    assert "Saved 0 changes" in qmat("tune").stdout
    assert tuning_file().read_text() == before


def test_an_entry_is_checked_at_the_least_sizes_that_it_serves():
    """One cheat is right on a cache of 256 keys, and wrong on one of 129."""
    model()
    done = qmat("tune", "--op", "attention", "--n", 4)
    assert re.search("cheat=2.*: the result is wrong", done.stderr)
    assert entries() == [tuned(ATTENTION, TILED, "3-4")]


def test_layers_that_share_an_entry_must_all_gain():
    """Both have 192 rows in all. The gamble saves 40% on the first, and costs the second 20%."""
    more = {
        f"blk.{number}.attn_{part}.weight": matrix(m, 512)
        for number, rows in enumerate([(64, 64, 64), (128, 32, 32)])
        for part, m in zip("qkv", rows, strict=True)
    }
    model(more=more)
    qmat("tune", "--op", "fused_mul_mat")
    assert tuned("fused_mul_mat(m=192,k=512,matrices=3) q4_0", BEST) in entries()


def test_experts():
    model(experts=4)
    rows = bench("--op", "mul_mat_id")
    assert pick(rows, "layer", "count", "shape") == [
        ("ffn_gate_exps", "4", "experts=4 used=2 inputs=1"),
        ("ffn_down_exps", "2", "experts=4 used=2 inputs=2"),
    ]
    assert "(nothing to tune)" in qmat("tune", "--type", "f32").stdout, "the router"
    qmat("tune", "--op", "mul_mat_id")
    assert entries()[0] == tuned("mul_mat_id(m=64,k=512,experts=4,used=2) q4_0", GAMBLE)
    assert percents("--op", "mul_mat_id") == [("ffn_gate_exps", 24), ("ffn_down_exps", 80)]


def test_a_plugin_with_products_alone_gets_an_entry_for_each_matrix():
    model()
    plain = {"CLOCKED_LAYERS": None}
    assert "leaving out attention: no plugin in use" in qmat("tune", env=plain).stderr
    assert tuned("mul_mat(m=32,k=512,batch=1) q5_0", BEST) in entries()
    assert len(entries()) == 7
    assert all(time < 100 for _, time in percents(env=plain))


def test_a_batch_that_the_plugin_does_not_fuse_has_separate_products():
    model()
    rows = bench("--n", "16,17", "--op", "mul_mat,fused_mul_mat")
    assert [row["op"] for row in rows if row["n"] == "16"] == ["fused_mul_mat"] * 5 + ["mul_mat"]
    assert [row["op"] for row in rows if row["n"] == "17"] == ["mul_mat"] * 7


def test_a_split_model_is_tuned_as_a_whole_from_any_part():
    model()
    whole = bench()
    model(split_max_tensors=6)
    assert bench(path="model-00003-of-00004.gguf") == whole
    assert "Saved 6 changes" in qmat("tune", path="model-00002-of-00004.gguf").stdout


@cases(
    {
        "none": (None, "the file has no llama.attention.head_count"),
        "no size of a head": (lambda it: it.add_head_count(4), "no llama.attention.key_length"),
        "heads that do not divide": (lambda it: describe(it, 3), "3, does not divide"),
        "too few for the blocks": (lambda it: describe(it, [1]), "no value for block 1"),
        "text": (
            lambda it: it.add_string("llama.attention.head_count", "4"),
            "head_count is not a whole number",
        ),
        "a huge number": (lambda it: it.add_head_count(1 << 30), "from 1 to 1024"),
    }
)
def test_without_metadata_for_attention_the_products_remain(case):
    configure, cause = case
    model(configure)
    done = qmat("bench", "--warmup", 0)
    (warning,) = done.stderr.splitlines()
    assert "warning: leaving out attention" in warning and cause in warning
    assert QKV in done.stdout and "attn_output" in done.stdout


def test_heads_may_differ_between_blocks_and_follow_from_the_width():
    def configure(writer):
        writer.add_embedding_length(128)
        writer.add_head_count(4)
        writer.add_head_count_kv([1, 2])

    model(configure)
    assert pick(bench("--op", "attention"), "k", "shape", "count") == [
        ("32", "heads=4 kv-heads=2 dv=32", "1"),
        ("32", "heads=4 kv-heads=1 dv=32", "1"),
    ]


def test_tensors_of_any_name_are_products_and_the_names_stay_text():
    write_bytes(header([Tensor(name=b"=w\x1b[2J", shape=(64, 8))]) + bytes(2048))
    assert pick(bench(), "layer", "op", "m") == [("'=w\\x1b[2J", "mul_mat", "8")]
    assert "\x1b" not in qmat("tune").stdout


def test_the_first_releases_file_opens_whole_and_loses_nothing():
    """released.txt is what qmat tune wrote at commit 6d74048. Never change it."""

    def check():
        assert times("--m", 32, "--n", "1,2,3,4,200") == [40, 100, 40, 40, 40]
        assert times("--type", "q4_K", "--precision", "fast") == [90]
        assert times("--experts", 2) == times("--type", "f16", "--plain") == [40]

    path = write(RELEASED)
    assert clocked.report()["entries"] == RELEASED.count("\ntuned ") == 6
    check()
    model()
    assert percents()[0] == (GATE_UP, 40), "what it has for mul_mat serves fused products"
    assert "ignor" not in qmat("tune").stderr
    clocked.tune("--type", "q4_1")
    check()
    lines = path.read_text().splitlines()
    assert lines[: RELEASED.count("\n") - 1] == RELEASED.splitlines()[:-1]
    assert percents()[-1] == ("output", 24)
    # That release takes a shape for an op that it does not know, if the fields stay as they were.
    form = r"tuned clocked \S+ \S+ (fast|default) \d+(-\d*)?( [a-z.]+=\d+)+  #.*"
    assert all(re.fullmatch(form, line) for line in lines[4:-1])


@cases({"slower": "clocked.gamble=1", "wrong": "clocked.cheat=1"})
def test_a_layer_keeps_the_defaults_where_an_entry_for_all_shapes_is_worse(settings):
    general = tuned("mul_mat q4_0", settings)
    write(text_with(general))
    write_model("model.gguf", {"w": matrix(32, 512)})
    qmat("tune", "--settings", "clocked.kernel=0,clocked.unroll=1")
    assert entries() == [general, tuned("mul_mat(m=32,k=512,batch=1) q4_0", "clocked.cheat=0")]
    assert percents("--settings", "core.known_answers=0") == [("w", 100)]


def test_a_search_that_is_cut_short_keeps_what_it_has_proved():
    """A signal ends a search as its deadline does, and at a place that depends on no clock."""
    model()
    done = qmat(
        "tune",
        env={"CLOCKED_INTERRUPT": "1"},
        status=-signal.SIGINT,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    assert "searches cut short (+): 1, not begun: 5" in done.stdout
    assert entries() == [tuned("fused_mul_mat(m=320,k=512,matrices=2) q4_0", BEST)]
    assert "not begun: 6" in qmat("tune", "--seconds", 0).stdout
    assert "Saved 5 changes" in qmat("tune").stdout


@cases({"tune": "tune", "bench": "bench"})
def test_refusals(command):
    assert "No such file" in qmat(command, status=1).stderr
    write_model("model.gguf", {"norm": np.ones(8, np.float32)})
    assert "has no matrix to multiply by" in qmat(command, status=1).stderr
    model()
    assert "no op that these options select" in qmat(command, "--type", "q2_K", status=1).stderr
    assert "--m does not go with a model" in qmat(command, "--m", 64, status=2).stderr
    assert "--cache-type takes f32" in qmat(command, "--cache-type", "q4_K", status=2).stderr
    assert "needs a model" in clocked.qmat(command, "--cache-type", "f16", status=2).stderr


main(globals())
