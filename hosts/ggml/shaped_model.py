"""Writes a model with the shapes and types of a well-known one, and random weights.

It takes as long to run as the real one, and seconds to make. Its tokens are bytes and fillers.
"""

import argparse
import dataclasses
import math
from pathlib import Path

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Type
from shapes import SHAPES, Shape, Tensor, tensors

RMS = 0.02
# Where a block's scales are, and values that give weights of about that size around zero. The codes
# of q4_0 have a mean, so its blocks alternate between two signs.
SCALES: dict[Type, tuple[int, np.ndarray]] = {
    Type.Q4_K: (0, np.array([[8e-5, 6e-4]], "<f2")),
    Type.Q6_K: (208, np.array([[1.5e-5]], "<f2")),
    Type.Q8_0: (0, np.array([[2.7e-4]], "<f2")),
    Type.Q4_0: (0, np.array([[4.3e-3], [-4.3e-3]], "<f2")),
    Type.IQ4_XS: (0, np.array([[1.6e-5]], "<f2")),
    Type.MXFP4: (0, np.array([[120]], np.uint8)),
}


def random_blocks(kind: Type, count: int) -> np.ndarray:
    block_bytes = gguf.GGML_QUANT_SIZES[kind][1]
    words = np.random.default_rng(kind).bit_generator.random_raw(count * block_bytes // 8 + 1)
    blocks = words.view(np.uint8)[: count * block_bytes].reshape(count, block_bytes)
    at, cycle = SCALES[kind]
    for first, scales in enumerate(cycle):
        blocks[first :: len(cycle), at : at + scales.nbytes] = scales.view(np.uint8)
    return blocks


def count_blocks(tensor: Tensor) -> int:
    _, dimensions, kind = tensor
    return math.prod(dimensions) // gguf.GGML_QUANT_SIZES[kind][0]


def floats(name: str, dimensions: tuple[int, ...], seed: int) -> np.ndarray:
    if name.endswith("norm.weight"):
        return np.ones(dimensions, np.float32)
    if name.endswith("ssm_a"):  # the logarithm of a state's decay
        return np.full(dimensions, -0.1, np.float32)
    rms = 0.5 if "conv1d" in name else RMS
    return np.random.default_rng(seed).normal(0, rms, dimensions).astype(np.float32)


def add_tensors(writer: gguf.GGUFWriter, shape: Shape) -> None:
    # Quantized matrices are overlapping windows on one pool for each type.
    listed = list(tensors(shape))
    pools = {
        kind: random_blocks(kind, max(counts) + len(listed))
        for kind in SCALES
        if (counts := [count_blocks(tensor) for tensor in listed if tensor[2] == kind])
    }
    for first, tensor in enumerate(listed):
        name, dimensions, kind = tensor
        if kind == Type.F32:
            writer.add_tensor(name, floats(name, dimensions, first))
        else:
            blocks = pools[kind][first : first + count_blocks(tensor)]
            if name == "token_embd.weight" and shape.embedding_scale != 1:
                blocks = blocks.copy()
                blocks[:, :2] = (SCALES[kind][1] * shape.embedding_scale).view(np.uint8)
            writer.add_tensor(name, blocks.reshape(*dimensions[:-1], -1), raw_dtype=kind)


def add_tokenizer(writer: gguf.GGUFWriter, vocabulary: int) -> None:
    tokens = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    types = [gguf.TokenType.UNKNOWN] + [gguf.TokenType.CONTROL] * 2 + [gguf.TokenType.BYTE] * 256
    fillers = range(len(tokens), vocabulary)
    writer.add_tokenizer_model("llama")
    writer.add_token_list(tokens + [f"[{number}]" for number in fillers])
    writer.add_token_types(types + [gguf.TokenType.NORMAL] * len(fillers))


def write(path: Path, shape: Shape) -> None:
    writer = gguf.GGUFWriter(path, shape.architecture)
    writer.add_block_count(shape.layers)
    writer.add_context_length(32768)
    writer.add_embedding_length(shape.width)
    writer.add_feed_forward_length(shape.hidden)
    writer.add_head_count(shape.heads)
    writer.add_head_count_kv(shape.kv_heads)
    writer.add_key_length(shape.head_size)
    writer.add_value_length(shape.head_size)
    writer.add_layer_norm_rms_eps(1e-5)
    if shape.experts:
        writer.add_expert_count(shape.experts)
        writer.add_expert_feed_forward_length(shape.hidden)
    for key, value in shape.metadata.items():
        getattr(writer, f"add_{key}")(value)
    add_tokenizer(writer, shape.vocabulary)
    add_tensors(writer, shape)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="the GGUF file to write: 4.9 GB for llama-8b")
    parser.add_argument("--shape", choices=SHAPES, default="llama-8b")
    parser.add_argument(
        "--tiny",
        action="store_const",
        dest="shape",
        const="tiny",
        help="that shape: a mixture of experts of 2 MB",
    )
    parser.add_argument("--layers", type=int, help="in place of the model's own number")
    arguments = parser.parse_args()
    shape = SHAPES[arguments.shape]
    write(arguments.model, dataclasses.replace(shape, layers=arguments.layers or shape.layers))


if __name__ == "__main__":
    main()
