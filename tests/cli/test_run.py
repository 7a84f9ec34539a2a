"""qmat run."""

import csv
import json
import math
import re

import gguf
import numpy as np
from harness import ORIGIN, cases, fakes, main, origin, qmat, refused
from models import Tensor, Type, header, random_floats, write_bytes, write_model

QUICK = ("--warmup", 0, "--n", 4)


def rows_of(output):
    """The table's rows, by the name of their first tensor."""
    lines = [line.split() for line in output.splitlines() if re.match(r" *\d+ \w+ +\d+ x ", line)]
    return {words[-1]: words for words in lines}


def token_us(output):
    return float(re.findall(r"n=1 +([\d.]+) us", output)[0])


def single_us(row):
    return float(row[-7])


def test_generated_model():
    output = qmat("run", *QUICK).stdout
    rows = rows_of(output).values()
    assert {row[1] for row in rows} == {"q4_K", "q6_K"}
    assert {row[-2] for row in rows} == {"cpu"}
    assert f"All {sum(int(row[0]) for row in rows)} weight tensors are within" in output


def test_every_tensor_is_accounted_for():
    tensors = {
        "token_embd.weight": (random_floats(50, 64), Type.Q8_0),
        "output.weight": (random_floats(50, 64), Type.Q8_0),
        "blk.0.attn_q.weight": (random_floats(512, 512), Type.Q4_0),
        "blk.1.attn_q.weight": (random_floats(512, 512, seed=1), Type.Q4_0),
        "blk.0.attn_k_b.weight": random_floats(3, 40, 64).astype(np.float16),
        "blk.0.ffn_up_exps.weight": (random_floats(4, 64, 96), Type.Q5_1),
        "blk.0.ffn_down_exps.weight": (random_floats(4, 96, 64), Type.Q5_1),
        "blk.0.ffn_up_exps.bias": random_floats(4, 64),
        "blk.0.attn_norm.weight": random_floats(64),
        "blk.0.table": np.zeros((4, 4), np.int32),
    }
    model = write_model("m.gguf", tensors, lambda writer: writer.add_expert_used_count(2))
    output = qmat("run", model, *QUICK).stdout
    assert "All 7 weight tensors" in output
    assert "2 left out, not a matrix: blk.0.ffn_up_exps.bias (f32), blk.0.attn_norm" in output
    assert "1 left out, not a weight type: blk.0.table (i32)" in output

    rows = rows_of(output)
    assert "looked up" in " ".join(rows.pop("token_embd.weight"))
    assert rows["blk.0.attn_q.weight"][:2] == ["2", "q4_0"]
    assert " ".join(rows["blk.0.ffn_up_exps.weight"][2:7]) == "4 x 64 x 96"
    total = sum(int(row[0]) * single_us(row) for row in rows.values())
    assert abs(token_us(output) - total) <= 0.05 * 7  # each figure is rounded


def test_csv_and_json():
    tensors = {name: (random_floats(40, 64), Type.Q8_0) for name in ('=a,"b"', "c")}
    tensors |= {"position_embd.weight": random_floats(8, 64), "norm": random_floats(64)}
    model = write_model("m.gguf", tensors)
    lines = list(csv.DictReader(qmat("run", model, *QUICK, "--csv").stdout.splitlines()))
    report = json.loads(qmat("run", model, *QUICK, "--json").stdout)
    rows = report["rows"]
    for row, line in zip(rows, lines, strict=True):
        assert list(row) == list(line)
        assert [row[name] for name in ORIGIN] == [line[name] for name in ORIGIN] == origin()
    assert (rows[0]["tensor"], lines[0]["tensor"]) == ('=a,"b"', '\'=a,"b"')
    assert [rows[0][name] for name in ("count", "type", "m", "k", "n")] == [2, "q8_0", 40, 64, 4]
    assert [row["note"] for row in rows] == [
        "",
        "looked up, so not timed",
        "left out, not a matrix",
    ]
    assert rows[1]["single_us"] is None and 0 < rows[1]["error"] < 1e-5
    assert (report["model"], report["tensors"], report["failed"]) == (model, 3, 0)
    assert math.isclose(report["us_per_token"]["single"], 2 * rows[0]["single_us"], abs_tol=0.02)
    assert math.isclose(report["us_per_token"]["batch"], rows[0]["batch_us"] / 2, abs_tol=0.02)


def test_json_of_a_damaged_file():
    model = write_model("m.gguf", {"w": np.full((2, 32), np.inf, np.float32)})
    report = json.loads(qmat("run", model, *QUICK, "--json", status=1).stdout)
    assert (report["failed"], report["damaged"], report["us_per_token"]) == (1, 1, None)
    assert report["rows"][0]["failed"] == 1


def test_tied_embeddings_count_toward_a_token():
    model = write_model("m.gguf", {"token_embd.weight": random_floats(50, 64)})
    output = qmat("run", model, *QUICK).stdout
    assert token_us(output) == single_us(rows_of(output)["token_embd.weight"])


def test_damaged_weights_fail_by_name():
    damaged = random_floats(40, 64)
    damaged[7, 7] = np.nan
    model = write_model("m.gguf", {"good": random_floats(40, 64), "damaged": damaged})
    done = refused("run", model, *QUICK, saying=["file is damaged: in tensor 'damaged', row 7 "])
    assert "1 of 2" in done.stderr and "plugin" not in done.stderr
    assert "FAILED" in done.stdout and "Per token" not in done.stdout


NAN, INFINITY = b"\x00\x7e", b"\x00\xfc"

# Where a block keeps a scale, and what is put there.
BAD_SCALES = {
    "q8_0": (Type.Q8_0, 0, NAN),
    "q4_0, infinite": (Type.Q4_0, 0, INFINITY),
    "q4_1's minimum": (Type.Q4_1, 2, NAN),
    "q4_K's minimum": (Type.Q4_K, 2, INFINITY),
    "q6_K": (Type.Q6_K, 208, NAN),
    "iq2_xs": (Type.IQ2_XS, 0, NAN),
    "iq1_m, whose scale is in four nibbles": (Type.IQ1_M, 52, b"\x00\xe0\x00\x70"),
    "tq1_0": (Type.TQ1_0, 52, NAN),
    "mxfp4": (Type.MXFP4, 0, b"\xff"),
    "f8_e4m3": (43, 0, b"\x7f"),
    "f16": (Type.F16, 0, INFINITY),
    "bf16": (Type.BF16, 0, b"\xc0\x7f"),
}


@cases(BAD_SCALES)
def test_one_bad_scale_in_one_expert(case):
    kind, place, bits = case
    block_weights, block_bytes = gguf.GGML_QUANT_SIZES.get(kind, (1, 1))
    blocks = np.zeros((160, 8, 512 // block_weights, block_bytes), np.uint8)
    blocks[157, 5, -1, place : place + len(bits)] = list(bits)
    name = "blk.0.ffn_up_exps.weight"
    model = write_bytes(header([Tensor(name.encode(), (512, 8, 160), kind)]) + blocks.tobytes())
    saying = [f"the file is damaged: in tensor '{name}', row 5 of expert 157 ", "rows: 1)"]
    assert "plugin" not in refused("run", model, *QUICK, saying=saying).stderr


def test_damage_in_a_tensor_that_is_left_out_and_under_mul():
    tensors = [Tensor(b"norm", (32,), Type.Q8_0), Tensor(b"w", (32, 2), Type.Q8_0, 64)]
    model = write_bytes(header(tensors) + NAN + bytes(62 + 34) + NAN + bytes(32))
    refused("run", model, *QUICK, saying=["in tensor 'norm'", "in tensor 'w', row 1 ", "2 of 2"])
    np.save("x.npy", random_floats(32))
    assert "warning: the file is damaged" in qmat("mul", model, "w", "x.npy", "y.npy").stderr


def test_five_dimensions_are_left_out():
    tensors = {"patch": random_floats(64, 16, 1, 2, 2), "w": random_floats(40, 64)}
    model = write_model("m.gguf", tensors)
    output = qmat("run", model, *QUICK).stdout
    assert "1 left out, more than 4 dimensions: patch (f32)" in output
    assert "All 1 weight tensors" in output
    refused("mul", model, "patch", "x.npy", "y.npy", saying="it has 5 dimensions")


@cases(
    {
        "1 x 1": ("proj_in.weight", (320, 320, 1, 1), "320 x 320"),
        "3 x 3": ("in_layers.2.weight", (320, 320, 3, 3), "320 x 2880"),
        "one dimension": ("encoder.1.weight", (384, 80, 3), "384 x 240"),
        "depthwise": ("dw.weight", (512, 1, 33), "512 x 33"),
        "patches of 32": ("v.patch_embd.weight", (8, 3, 32, 32), "8 x 3072"),
        "but not a matrix for each head": ("attn_k_b.weight", (3, 40, 64), "3 x 40 x 64"),
    }
)
def test_a_convolution_kernel_is_one_matrix(case):
    name, shape, sizes = case
    model = write_model("m.gguf", {name: random_floats(*shape).astype(np.float16)})
    assert re.search(rf"1 f16 +{sizes}  ", qmat("run", model, *QUICK).stdout)


def test_wrong_plugin_fails():
    model = write_model("m.gguf", {"w": (random_floats(33, 64), Type.Q8_0)})
    saying = ["plugin writes-past-end failed on tensor 'w'", "outside"]
    done = refused("run", model, *QUICK, saying=saying, **fakes("writes-past-end"))
    assert "damaged" not in done.stderr


def test_model_without_matrices():
    refused("run", write_model("m.gguf", {"norm": random_floats(8)}), saying="no weight matrices")


main(globals())
