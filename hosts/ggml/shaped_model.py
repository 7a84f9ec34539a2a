"""Writes a model with the shapes and types of Llama 3 8B in Q4_K_M, and random weights.

It takes as long to run as the real one, and seconds to make. Its tokens are bytes and fillers.
"""

import argparse
import math
from dataclasses import dataclass
from pathlib import Path

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Type


@dataclass
class Shape:
    layers: int = 32
    width: int = 4096
    hidden: int = 14336
    heads: int = 32  # four share a key and a value
    vocabulary: int = 128256
    experts: int = 0


TINY = Shape(layers=2, width=256, hidden=512, heads=4, vocabulary=1024, experts=4)

BLOCK = 256
# Where a block's f16 scales are, and values that give weights of about 0.02 around zero.
SCALES = {Type.Q4_K: (0, [8e-5, 6e-4]), Type.Q6_K: (208, [1.5e-5])}


def random_blocks(kind: Type, count: int) -> np.ndarray:
    block_bytes = gguf.GGML_QUANT_SIZES[kind][1]
    words = np.random.default_rng(kind).bit_generator.random_raw(count * block_bytes // 8 + 1)
    blocks = words.view(np.uint8)[: count * block_bytes].reshape(count, block_bytes)
    at, scales = SCALES[kind]
    blocks[:, at : at + 2 * len(scales)] = np.array(scales, "<f2").view(np.uint8)
    return blocks


def matrices(shape: Shape) -> list[tuple[str, tuple[int, ...], Type]]:
    """Each with its dimensions, as NumPy orders them, and its type."""
    width, hidden = shape.width, shape.hidden
    experts, suffix = ((shape.experts,), "_exps") if shape.experts else ((), "")
    found: list[tuple[str, tuple[int, ...], Type]] = [
        ("token_embd", (shape.vocabulary, width), Type.Q4_K),
        ("output", (shape.vocabulary, width), Type.Q6_K),
    ]
    for layer in range(shape.layers):
        finer = Type.Q6_K if layer % 2 else Type.Q4_K  # Q4_K_M spends more bits on half of these
        found += [
            (f"blk.{layer}.attn_q", (width, width), Type.Q4_K),
            (f"blk.{layer}.attn_k", (width // 4, width), Type.Q4_K),
            (f"blk.{layer}.attn_v", (width // 4, width), finer),
            (f"blk.{layer}.attn_output", (width, width), Type.Q4_K),
            (f"blk.{layer}.ffn_gate{suffix}", (*experts, hidden, width), Type.Q4_K),
            (f"blk.{layer}.ffn_up{suffix}", (*experts, hidden, width), Type.Q4_K),
            (f"blk.{layer}.ffn_down{suffix}", (*experts, width, hidden), finer),
        ]
        if experts:
            found.append((f"blk.{layer}.ffn_gate_inp", (*experts, width), Type.Q6_K))
    return found


def add_tensors(writer: gguf.GGUFWriter, shape: Shape) -> None:
    # The matrices are overlapping windows on one pool for each type.
    listed = matrices(shape)
    largest = max(math.prod(dimensions) for _, dimensions, _ in listed) // BLOCK
    pools = {kind: random_blocks(kind, largest + len(listed)) for kind in SCALES}
    for first, (name, dimensions, kind) in enumerate(listed):
        blocks = pools[kind][first : first + math.prod(dimensions) // BLOCK]
        writer.add_tensor(f"{name}.weight", blocks.reshape(*dimensions[:-1], -1), raw_dtype=kind)
    norms = [f"blk.{i}.{part}_norm" for i in range(shape.layers) for part in ("attn", "ffn")]
    for name in ["output_norm", *norms]:
        writer.add_tensor(f"{name}.weight", np.ones(shape.width, np.float32))


def add_tokenizer(writer: gguf.GGUFWriter, vocabulary: int) -> None:
    tokens = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    types = [gguf.TokenType.UNKNOWN] + [gguf.TokenType.CONTROL] * 2 + [gguf.TokenType.BYTE] * 256
    fillers = range(len(tokens), vocabulary)
    writer.add_tokenizer_model("llama")
    writer.add_token_list(tokens + [f"[{number}]" for number in fillers])
    writer.add_token_types(types + [gguf.TokenType.NORMAL] * len(fillers))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="the GGUF file to write: 4.9 GB")
    parser.add_argument("--tiny", action="store_true", help="a mixture of experts of 2 MB instead")
    arguments = parser.parse_args()
    shape = TINY if arguments.tiny else Shape()

    writer = gguf.GGUFWriter(arguments.model, "llama")
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q4_K_M)
    writer.add_block_count(shape.layers)
    writer.add_context_length(8192)
    writer.add_embedding_length(shape.width)
    writer.add_feed_forward_length(shape.hidden)
    writer.add_head_count(shape.heads)
    writer.add_head_count_kv(shape.heads // 4)
    writer.add_layer_norm_rms_eps(1e-5)
    if shape.experts:
        writer.add_expert_count(shape.experts)
        writer.add_expert_used_count(2)
    add_tokenizer(writer, shape.vocabulary)
    add_tensors(writer, shape)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main()
