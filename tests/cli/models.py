"""GGUF files for the tests: good ones from the gguf package, and any other from bytes."""

import struct
from dataclasses import dataclass
from pathlib import Path

import gguf
import numpy as np

Type = gguf.GGMLQuantizationType
Value = gguf.GGUFValueType


def random_floats(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def write_model(path, tensors, configure=None, **options):
    """`tensors` maps names to arrays, or to pairs of an array and the type to quantize it to."""
    writer = gguf.GGUFWriter(path, "llama", **options)
    if configure:
        configure(writer)
    for name, tensor in tensors.items():
        if isinstance(tensor, tuple):
            writer.add_tensor(name, gguf.quantize(*tensor), raw_dtype=tensor[1])
        else:
            writer.add_tensor(name, tensor)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def string(text):
    return struct.pack("<Q", len(text)) + text


def key(name, value_type, value):
    return string(name) + struct.pack("<I", value_type) + value


def array(element_type, count, elements=b""):
    return struct.pack("<IQ", element_type, count) + elements


@dataclass
class Tensor:
    name: bytes = b"w"
    shape: tuple[int, ...] = (32, 2)  # k first
    type: int = Type.F32
    offset: int = 0

    def entry(self):
        dims = len(self.shape)
        return string(self.name) + struct.pack(
            f"<I{dims}QIQ", dims, *self.shape, self.type, self.offset
        )


def header(tensors, keys=(), version=3, alignment=32):
    counts = struct.pack("<IQQ", version, len(tensors), len(keys))
    start = b"GGUF" + counts + b"".join(keys) + b"".join(tensor.entry() for tensor in tensors)
    return start + bytes(-len(start) % alignment)


def write_bytes(contents, path="model.gguf"):
    Path(path).write_bytes(contents)
    return path


def write_many_tensors(count, last_name=b"last"):
    names = [b"blk.%d.ffn_gate_exps.weight" % i for i in range(count - 1)] + [last_name]
    return write_bytes(header([Tensor(name=name) for name in names]) + bytes(256))


def write_sparse(start, size):
    with Path(write_bytes(start)).open("r+b") as file:
        file.truncate(size)
        return file.name


def write_empty_values(kind):
    """Zeros are empty strings, or empty arrays."""
    return write_sparse(header([], [key(b"a", Value.ARRAY, array(kind, 1 << 26))]), 1 << 30)


# The slowest ways to a limit, and the one that would take most memory.
LATE_EXCESSES = {
    "a header of empty strings": (
        lambda: write_empty_values(Value.STRING),
        "header is over the limit",
    ),
    "a header of empty arrays": (
        lambda: write_empty_values(Value.ARRAY),
        "header is over the limit",
    ),
    "a long name after the most tensors": (
        lambda: write_many_tensors(1 << 18, b"w" * 1025),
        "name is over the limit",
    ),
}
