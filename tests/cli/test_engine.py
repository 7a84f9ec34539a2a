"""examples/engine on tiny Llamas, against NumPy. An argument names another engine to test."""

import subprocess
import sys

import gguf
import numpy as np
from harness import built, cases, main
from models import Type, random_floats, write_model

ENGINE = sys.argv[1:] or [built("examples/engine")]
LAYERS, WIDTH, HIDDEN, HEADS, KV_HEADS, HEAD, VOCABULARY = 2, 64, 96, 4, 2, 32, 200
EPSILON, BASE = 1e-5, 500.0


def random_tensors(untied, factors):
    shapes = {"token_embd": (VOCABULARY, WIDTH)} | (
        {"output": (VOCABULARY, WIDTH)} if untied else {}
    )
    shapes["output_norm"] = (WIDTH,)
    for layer in range(LAYERS):
        kinds = {"attn_norm": (WIDTH,), "ffn_norm": (WIDTH,), "attn_q": (HEADS * HEAD, WIDTH)}
        kinds |= dict.fromkeys(["attn_k", "attn_v"], (KV_HEADS * HEAD, WIDTH))
        kinds |= dict.fromkeys(["ffn_gate", "ffn_up"], (HIDDEN, WIDTH))
        kinds |= {"attn_output": (WIDTH, HEADS * HEAD), "ffn_down": (WIDTH, HIDDEN)}
        shapes |= {f"blk.{layer}.{kind}": shape for kind, shape in kinds.items()}
    tensors = {}
    for seed, (name, shape) in enumerate(shapes.items()):
        values = random_floats(*shape, seed=seed)
        tensors[f"{name}.weight"] = (values / 6, Type.Q8_0) if len(shape) == 2 else 1 + values / 4
    if factors:
        tensors["rope_freqs.weight"] = np.linspace(1, 8, HEAD // 2, dtype=np.float32)
    return tensors


def write_llama(tensors):
    def configure(writer):
        writer.add_block_count(LAYERS)
        writer.add_head_count(HEADS)
        writer.add_layer_norm_rms_eps(EPSILON)
        writer.add_rope_freq_base(BASE)

    return write_model("llama.gguf", tensors, configure)


def reference_logits(tensors, tokens):
    """In float64, for all positions at once."""
    w = {
        name.removesuffix(".weight"): np.float64(
            gguf.dequantize(gguf.quantize(*value), value[1]) if isinstance(value, tuple) else value
        )
        for name, value in tensors.items()
    }
    n = len(tokens)
    frequencies = BASE ** (-np.arange(0, HEAD, 2) / HEAD) / w.get("rope_freqs", 1)
    turns = np.exp(1j * np.arange(n)[:, None, None] * frequencies)

    def norm(x, name):
        return x / np.sqrt((x * x).mean(-1, keepdims=True) + EPSILON) * w[name]

    x = w["token_embd"][tokens]
    for layer in (f"blk.{i}." for i in range(LAYERS)):
        normed = norm(x, layer + "attn_norm")
        q, k, v = ((normed @ w[f"{layer}attn_{kind}"].T).reshape(n, -1, HEAD) for kind in "qkv")
        q, k = ((t.view(complex) * turns).view(float) for t in (q, k))
        k, v = (t.repeat(HEADS // KV_HEADS, axis=1) for t in (k, v))
        scores = np.tril(np.exp(np.einsum("ihd,jhd->hij", q, k) / HEAD**0.5))
        attended = np.einsum("hij,jhd->ihd", scores / scores.sum(-1, keepdims=True), v)
        x = x + attended.reshape(n, -1) @ w[layer + "attn_output"].T
        gate, up = (
            norm(x, layer + "ffn_norm") @ w[layer + kind].T for kind in ("ffn_gate", "ffn_up")
        )
        x = x + (gate / (1 + np.exp(-gate)) * up) @ w[layer + "ffn_down"].T
    return norm(x, "output_norm") @ w.get("output", w["token_embd"]).T


def engine(*arguments):
    command = [*map(str, ENGINE), *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


@cases({"tied embeddings": (False, False), "an output matrix and rope factors": (True, True)})
def test_greedy_tokens_as_the_view_of_the_cache_grows(case):
    tensors = random_tensors(*case)
    prompt = np.random.default_rng(0).integers(VOCABULARY, size=230).tolist()
    done = engine(write_llama(tensors), 60, *prompt)
    assert done.returncode == 0, done.stderr
    tokens = [int(line) for line in done.stdout.split()]
    assert len(tokens) == 60 and len(set(tokens)) > 20
    logits = reference_logits(tensors, prompt + tokens[:-1])[-60:]
    # The cache is in f16, which may decide a near tie.
    shortfall = logits.max(axis=1) - logits[np.arange(60), tokens]
    assert shortfall.max() < 0.01 * logits.std(), shortfall


def test_refusals():
    tensors = random_tensors(False, False)
    assert "vocabulary" in engine(write_llama(tensors), 1, VOCABULARY).stderr
    assert "No such file" in engine("absent.gguf", 1, 1).stderr
    done = engine(write_llama(tensors | {"blk.0.attn_q.bias": random_floats(128)}), 1, 1)
    assert done.returncode == 1 and "biases" in done.stderr and not done.stdout


main(globals())
