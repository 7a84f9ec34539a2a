"""qmat run."""

import re

import numpy as np
from harness import fakes, main, qmat, refused
from models import Type, random_floats, write_model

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


def test_tied_embeddings_count_toward_a_token():
    model = write_model("m.gguf", {"token_embd.weight": random_floats(50, 64)})
    output = qmat("run", model, *QUICK).stdout
    assert token_us(output) == single_us(rows_of(output)["token_embd.weight"])


def test_damaged_weights_fail_by_name():
    damaged = random_floats(40, 64)
    damaged[7, 7] = np.nan
    model = write_model("m.gguf", {"good": random_floats(40, 64), "damaged": damaged})
    done = refused("run", model, *QUICK, saying=["tensor 'damaged'", "row 7", "1 of 2"])
    assert "FAILED" in done.stdout and "Per token" not in done.stdout


def test_wrong_plugin_fails():
    model = write_model("m.gguf", {"w": (random_floats(33, 64), Type.Q8_0)})
    refused("run", model, *QUICK, saying=["tensor 'w'", "outside"], **fakes("writes-past-end"))


def test_model_without_matrices():
    refused("run", write_model("m.gguf", {"norm": random_floats(8)}), saying="no weight matrices")


main(globals())
