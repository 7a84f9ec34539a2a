"""Tiny models with random weights, in the architectures that must run wholly on the device.

Each comes as NAME.gguf, as NAME-F32.gguf with the same weights decoded, and with NAME-lora.gguf.
Tokens are bytes. Heads have the sizes of the real models'. Weights keep activations near 1 and
make attention uneven, so that a wrong position or mask changes the predictions.
"""

from dataclasses import dataclass, field

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Type

VOCABULARY = 288
FIRST_BYTE = 3  # the token of byte 0
CONTEXT = 1024
LORA_RANK = 8


@dataclass
class Model:
    architecture: str
    kind: Type
    head: int
    heads: int
    kv_heads: int
    width: int = 128
    layers: int = 2
    experts: int = 0
    keys: dict = field(default_factory=dict)  # further metadata, after the architecture's name


WINDOW = {"attention.sliding_window": 24}
SOFT_CAPS = {"attn_logit_softcapping": 4.0, "final_logit_softcapping": 6.0}
LONG_ROPE = {"rope.scaling.original_context_length": 128, "rope.scaling.attn_factor": 1.2}
MODELS = {
    "llama": Model("llama", Type.Q4_0, 64, 4, 1, width=256),
    "mistral": Model("llama", Type.Q8_0, 128, 2, 1, width=256, keys={"rope.freq_base": 1e6}),
    "qwen2": Model("qwen2", Type.Q8_0, 64, 2, 1),
    "qwen3": Model("qwen3", Type.Q4_0, 128, 4, 2),
    "gemma2": Model("gemma2", Type.Q8_0, 256, 2, 1, keys=WINDOW | SOFT_CAPS),
    "gemma3": Model("gemma3", Type.Q4_0, 256, 2, 1, layers=6, keys=WINDOW),  # the sixth sees all
    "phi3": Model("phi3", Type.Q8_0, 96, 2, 2, width=192, keys=LONG_ROPE),
    "gpt2": Model("gpt2", Type.F16, 64, 2, 2),
    "bert": Model("bert", Type.F16, 32, 4, 4, keys={"attention.causal": False}),
    # All its experts are used, since a near tie in the router would let back ends differ.
    "mixtral": Model("llama", Type.Q4_0, 64, 2, 1, experts=3),
}


def layer_shapes(model):
    """By name, as NumPy orders dimensions."""
    kind, width, hidden = model.architecture, model.width, 2 * model.width
    q, kv = model.heads * model.head, model.kv_heads * model.head
    shapes = {"attn_output": (width, q), "ffn_up": (hidden, width), "ffn_down": (width, hidden)}
    if kind in ("phi3", "gpt2"):
        shapes["attn_qkv"] = (q + 2 * kv, width)
    else:
        shapes |= {"attn_q": (q, width), "attn_k": (kv, width), "attn_v": (kv, width)}
    if kind == "phi3":
        shapes["ffn_up"] = (2 * hidden, width)
    elif kind not in ("gpt2", "bert"):
        shapes["ffn_gate"] = (hidden, width)
    if model.experts:
        for name in ("ffn_gate", "ffn_up", "ffn_down"):
            shapes[f"{name}_exps"] = (model.experts, *shapes.pop(name))
        shapes["ffn_gate_inp"] = (model.experts, width)

    norms = (
        ["attn_output_norm", "layer_output_norm"] if kind == "bert" else ["attn_norm", "ffn_norm"]
    )
    if kind.startswith("gemma"):
        norms += ["post_attention_norm", "post_ffw_norm"]
    if kind in ("qwen3", "gemma3"):
        shapes |= {"attn_q_norm": (model.head,), "attn_k_norm": (model.head,)}
    return shapes | dict.fromkeys(norms, (width,))


def all_shapes(name, model):
    kind, width = model.architecture, model.width
    shapes = {"token_embd": (VOCABULARY, width)}
    shapes["token_embd_norm" if kind == "bert" else "output_norm"] = (width,)
    if kind in ("llama", "phi3"):  # the others' heads are tied
        shapes["output"] = (VOCABULARY, width)
    if kind in ("gpt2", "bert"):
        shapes["position_embd"] = (CONTEXT, width)
    if kind == "bert":
        shapes["token_types"] = (2, width)
    if name == "llama":
        shapes["rope_freqs"] = (model.head // 2,)
    if kind == "phi3":
        shapes |= dict.fromkeys(["rope_factors_long", "rope_factors_short"], (model.head // 2,))
    for layer in range(model.layers):
        shapes |= {f"blk.{layer}.{part}": shape for part, shape in layer_shapes(model).items()}
    return shapes


def has_bias(model, part):
    if model.architecture == "qwen2":
        return part in ("attn_q", "attn_k", "attn_v")
    embeddings = ("token_embd", "position_embd", "token_types")
    return model.architecture in ("gpt2", "bert") and part not in embeddings


def random_tensors(name, model, rng):
    """Each with its name, its values and its type."""
    for tensor, shape in all_shapes(name, model).items():
        part = tensor.rpartition(".")[2]
        if len(shape) == 1:
            yield f"{tensor}.weight", rng.uniform(0.7, 1.5, shape), Type.F32
        else:
            gain = 1.5 if part in ("attn_q", "attn_k", "attn_qkv") else 1
            kind = (
                Type.F32 if part in ("position_embd", "token_types", "ffn_gate_inp") else model.kind
            )
            yield f"{tensor}.weight", rng.normal(0, gain / shape[-1] ** 0.5, shape), kind
        if has_bias(model, part):
            yield f"{tensor}.bias", rng.normal(0, 0.1, shape[0]), Type.F32


def start(path, model):
    """A writer that has all but the tensors."""
    writer = gguf.GGUFWriter(path, model.architecture)
    keys = {
        "block_count": model.layers,
        "context_length": CONTEXT,
        "embedding_length": model.width,
        "feed_forward_length": 2 * model.width,
        "attention.head_count": model.heads,
        "attention.head_count_kv": model.kv_heads,
        "attention.key_length": model.head,
        "attention.value_length": model.head,
        "attention.layer_norm_epsilon": 1e-5,
        "attention.layer_norm_rms_epsilon": 1e-5,
        "expert_count": model.experts,
        "expert_used_count": model.experts,
    }
    add = {int: writer.add_uint32, float: writer.add_float32, bool: writer.add_bool}
    for key, value in (keys | model.keys).items():
        add[type(value)](f"{model.architecture}.{key}", value)
    tokens = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    types = [gguf.TokenType.UNKNOWN] + [gguf.TokenType.CONTROL] * 2 + [gguf.TokenType.BYTE] * 256
    fillers = range(len(tokens), VOCABULARY)
    writer.add_tokenizer_model("llama")
    writer.add_token_list(tokens + [f"[{number}]" for number in fillers])
    writer.add_token_types(types + [gguf.TokenType.NORMAL] * len(fillers))
    writer.add_token_type_count(2)
    return writer


def finish(writer):
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def write_lora(path, name, model, rng):
    writer = gguf.GGUFWriter(path, model.architecture)
    writer.add_type(gguf.GGUFType.ADAPTER)
    writer.add_string(gguf.Keys.Adapter.TYPE, "lora")
    writer.add_float32(gguf.Keys.Adapter.LORA_ALPHA, LORA_RANK)
    for tensor, shape in all_shapes(name, model).items():
        if tensor.startswith("blk.") and len(shape) == 2:
            for half, rows, k in (("a", LORA_RANK, shape[1]), ("b", shape[0], LORA_RANK)):
                values = rng.normal(0, 0.7 / k**0.5, (rows, k))
                writer.add_tensor(f"{tensor}.weight.lora_{half}", values.astype(np.float16))
    finish(writer)


def write(folder, name):
    model, rng = MODELS[name], np.random.default_rng(list(name.encode()))
    stored, decoded = (start(folder / f"{name}{end}.gguf", model) for end in ("", "-F32"))
    for tensor, values, kind in random_tensors(name, model, rng):
        blocks = gguf.quantize(values.astype(np.float32), kind)
        stored.add_tensor(tensor, blocks, raw_dtype=kind)
        decoded.add_tensor(tensor, gguf.dequantize(blocks, kind))
    finish(stored)
    finish(decoded)
    write_lora(folder / f"{name}-lora.gguf", name, model, rng)
