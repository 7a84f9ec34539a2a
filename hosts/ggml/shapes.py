"""The shapes and weight types of the models that the benchmarks stand in for."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from gguf import GGMLQuantizationType as Type

# A tensor's name, its dimensions as NumPy orders them, and its type.
Tensor = tuple[str, tuple[int, ...], Type]


@dataclass
class Shape:
    architecture: str
    layers: int
    width: int
    hidden: int  # of the feed-forward network, or of one expert
    heads: int
    kv_heads: int
    head_size: int
    vocabulary: int
    weights: Type = Type.Q4_K
    # Of the output, and of V and down in every other layer, where Q4_K_M spends more bits.
    finer: Type = Type.Q6_K
    head: Type = Type.Q6_K
    experts: int = 0
    # A factor on q8_0 embeddings. Where they are small beside the first layers' results, rounding
    # changes the routing so much that no back end predicts what the CPU does.
    embedding_scale: int = 1
    # More metadata, by the names of GGUFWriter's add_ methods.
    metadata: dict[str, object] = field(default_factory=dict)


# Qwen3.5's gated delta net. Every fourth layer has attention instead.
KEY_HEADS, VALUE_HEADS, STATE, CONVOLUTION = 16, 32, 128, 4

# fmt: off
SHAPES = {
    "llama-8b": Shape("llama", 32, 4096, 14336, 32, 8, 128, 128256),
    "llama-1b": Shape("llama", 16, 2048, 8192, 32, 8, 64, 128256,
                      Type.Q8_0, Type.Q8_0, Type.Q8_0),
    "gemma3-12b": Shape("gemma3", 48, 3840, 15360, 16, 8, 256, 262144, Type.Q4_0, Type.Q4_0,
                        metadata={"sliding_window": 1024}),
    "qwen3-32b": Shape("qwen3", 64, 5120, 25600, 64, 8, 128, 151936, Type.IQ4_XS, Type.IQ4_XS),
    "qwen3-30b-a3b": Shape("qwen3moe", 48, 2048, 768, 32, 4, 128, 151936, experts=128,
                           metadata={"expert_used_count": 8}),
    "gpt-oss-20b": Shape("gpt-oss", 24, 2880, 2880, 64, 8, 64, 201088,
                         Type.Q8_0, Type.Q8_0, Type.Q8_0, experts=32, embedding_scale=128,
                         metadata={"expert_used_count": 4, "sliding_window": 128}),
    "qwen3.5-9b": Shape("qwen35", 32, 4096, 12288, 16, 4, 256, 248320, metadata={
        "rope_dimension_count": 64, "rope_dimension_sections": [11, 11, 10, 0],
        "ssm_group_count": KEY_HEADS, "ssm_time_step_rank": VALUE_HEADS, "ssm_state_size": STATE,
        "ssm_inner_size": VALUE_HEADS * STATE, "ssm_conv_kernel": CONVOLUTION}),
    "tiny": Shape("llama", 2, 256, 512, 4, 1, 64, 1024, experts=4,
                  metadata={"expert_used_count": 2}),
}
# fmt: on


def norms(shape: Shape) -> list[str]:
    return {
        "gemma3": ["attn_norm", "post_attention_norm", "ffn_norm", "post_ffw_norm"],
        "gpt-oss": ["attn_norm", "post_attention_norm"],
        "qwen35": ["attn_norm", "post_attention_norm"],
    }.get(shape.architecture, ["attn_norm", "ffn_norm"])


def attention(shape: Shape, finer: Type) -> Iterator[Tensor]:
    queries, keys = shape.heads * shape.head_size, shape.kv_heads * shape.head_size
    gated = shape.architecture == "qwen35"
    for name, rows, columns, kind in (
        ("attn_q", 2 * queries if gated else queries, shape.width, shape.weights),
        ("attn_k", keys, shape.width, shape.weights),
        ("attn_v", keys, shape.width, finer),
        ("attn_output", shape.width, queries, shape.weights),
    ):
        yield f"{name}.weight", (rows, columns), kind
        if shape.architecture == "gpt-oss":
            yield f"{name}.bias", (rows,), Type.F32
    if shape.architecture == "gpt-oss":
        yield "attn_sinks.weight", (shape.heads,), Type.F32
    elif shape.architecture != "llama":
        yield from ((f"attn_{part}_norm.weight", (shape.head_size,), Type.F32) for part in "qk")


def delta_net(shape: Shape) -> Iterator[Tensor]:
    values = VALUE_HEADS * STATE
    channels = 2 * KEY_HEADS * STATE + values
    yield "attn_qkv.weight", (channels, shape.width), shape.weights
    yield "attn_gate.weight", (values, shape.width), shape.weights
    yield "ssm_conv1d.weight", (channels, CONVOLUTION), Type.F32
    yield "ssm_dt.bias", (VALUE_HEADS,), Type.F32
    yield "ssm_a", (VALUE_HEADS,), Type.F32
    yield "ssm_alpha.weight", (VALUE_HEADS, shape.width), shape.weights
    yield "ssm_beta.weight", (VALUE_HEADS, shape.width), shape.weights
    yield "ssm_norm.weight", (STATE,), Type.F32
    yield "ssm_out.weight", (shape.width, values), shape.weights


def feed_forward(shape: Shape, finer: Type) -> Iterator[Tensor]:
    experts, suffix = ((shape.experts,), "_exps") if shape.experts else ((), "")
    is_gpt_oss = shape.architecture == "gpt-oss"
    matrices: list[Tensor] = [
        (f"ffn_{part}{suffix}", (*experts, rows, columns), Type.MXFP4 if is_gpt_oss else kind)
        for part, rows, columns, kind in (
            ("gate", shape.hidden, shape.width, shape.weights),
            ("up", shape.hidden, shape.width, shape.weights),
            ("down", shape.width, shape.hidden, finer),
        )
    ]
    if experts:
        matrices.append(("ffn_gate_inp", (shape.experts, shape.width), Type.F32))
    for name, dimensions, kind in matrices:
        yield f"{name}.weight", dimensions, kind
        if is_gpt_oss:
            yield f"{name}.bias", dimensions[:-1], Type.F32


def tensors(shape: Shape) -> Iterator[Tensor]:
    table = (shape.vocabulary, shape.width)
    yield "token_embd.weight", table, shape.weights
    # Tied to a random embedding, the output would only ever predict its input.
    yield "output.weight", table, shape.head
    yield "output_norm.weight", (shape.width,), Type.F32
    for layer in range(shape.layers):
        finer = shape.finer if layer % 2 else shape.weights
        recurrent = shape.architecture == "qwen35" and layer % 4 != 3
        for name, dimensions, kind in (
            *((f"{norm}.weight", (shape.width,), Type.F32) for norm in norms(shape)),
            *(delta_net(shape) if recurrent else attention(shape, finer)),
            *feed_forward(shape, finer),
        ):
            yield f"blk.{layer}.{name}", dimensions, kind
