"""GGUF files as users have them, and what they bring by mistake."""

import struct
from pathlib import Path

import gguf
import numpy as np
from harness import cases, main, multiply, qmat, refused, within_memory
from models import (
    LATE_EXCESSES,
    Tensor,
    Type,
    Value,
    array,
    header,
    key,
    random_floats,
    string,
    write_bytes,
    write_model,
)

W = random_floats(2, 32)
IDENTITY = np.eye(32, dtype=np.float32)


def assert_holds(model, name="w", expected=W):
    np.testing.assert_array_equal(multiply(model, name, IDENTITY).T, expected)


def refused_by_both(model, saying):
    np.save("x.npy", IDENTITY)
    refused("mul", model, "w", "x.npy", "y.npy", saying=saying, **within_memory(64))
    refused("run", model, "--warmup", 0, saying=saying)
    assert not Path("y.npy").exists()


def u32_key(name, value):
    return key(name, Value.UINT32, struct.pack("<I", value))


def nested(depth):
    return array(Value.ARRAY, 1) * (depth - 1) + array(Value.STRING, 1, string(b"deep"))


@cases({"2": 2, "3": 3})
def test_version(version):
    assert_holds(write_bytes(header([Tensor()], version=version) + W.tobytes()))


@cases({str(alignment): alignment for alignment in [1, 8, 24, 64, 65536]})
def test_alignment(alignment):
    keys = [u32_key(b"general.alignment", alignment)]
    start = header([Tensor(offset=alignment)], keys, alignment=alignment)
    assert_holds(write_bytes(start + bytes(alignment) + W.tobytes()))


def test_metadata_of_every_kind_is_passed_over():
    def configure(writer):
        for kind in Value:
            if kind not in (Value.STRING, Value.ARRAY):
                writer.add_key_value(f"test.{kind.name}", 1, kind)
        writer.add_token_list([f"token {i}" for i in range(300_000)])
        writer.add_array("test.nested", [[1.5, 2.5], [3.5]])
        writer.add_chat_template("{{ long }}" * 100_000)

    assert_holds(write_model("model.gguf", {"w": W}, configure))


def test_arrays_nested_to_the_limit():
    assert_holds(write_bytes(header([Tensor()], [key(b"a", Value.ARRAY, nested(8))]) + W.tobytes()))


def test_tensor_beyond_4_gib():
    offset = 5 << 30
    with Path("model.gguf").open("wb") as file:
        file.write(header([Tensor(offset=offset)]))
        file.seek(offset, 1)
        file.write(W.tobytes())
    assert_holds("model.gguf")


def test_many_tensors():
    tensors = [Tensor(name=b"t%d" % i) for i in range(200_000)]
    assert_holds(write_bytes(header(tensors) + W.tobytes()), "t199999")


def test_spaces_and_accents():
    Path("mes modèles").mkdir()
    assert_holds(write_model("mes modèles/été 1.gguf", {"poids é": W}), "poids é")
    refused("run", "mes modèles/absent é.gguf", saying="mes modèles/absent é.gguf: No such file")


def write_split():
    write_model("m.gguf", {f"w{i}": W + i for i in range(3)}, split_max_tensors=1)
    return [f"m-0000{part}-of-00003.gguf" for part in (1, 2, 3)]


def test_split_model_opens_from_any_part():
    parts = write_split()
    assert_holds(parts[0], "w2", W + 2)
    assert_holds(parts[2], "w0", W)
    assert "All 3 weight tensors" in qmat("run", parts[1], "--warmup", 0).stdout


def test_split_model_with_a_part_missing():
    parts = write_split()
    Path(parts[1]).unlink()
    refused_by_both(parts[0], f"{parts[1]} (part 2 of 3): No such file")


def test_split_model_with_a_part_truncated():
    parts = write_split()
    write_bytes(Path(parts[2]).read_bytes()[:-40], parts[2])
    refused_by_both(parts[0], [parts[2], "truncated"])


def test_split_model_with_a_part_of_another():
    parts = write_split()
    write_model(parts[2], {"a": W, "b": W})
    refused_by_both(parts[0], "hold 4 tensors and should hold 3")


def test_split_model_renamed():
    Path(write_split()[0]).rename("renamed.gguf")
    refused_by_both("renamed.gguf", ["3 parts", "-00001-of-00003.gguf"])


def test_truncated_at_every_length():
    keys = [key(b"a", Value.ARRAY, nested(2))]
    whole = header([Tensor(shape=(2, 2))], keys) + bytes(16)
    for length in range(len(b"GGUF"), len(whole)):
        refused("run", write_bytes(whole[:length]), saying="truncated")


def test_big_endian():
    refused_by_both(write_model("m.gguf", {"w": W}, endianess=gguf.GGUFEndian.BIG), "big-endian")


def with_tensor(**fields):
    return header([Tensor(**fields)]) + W.tobytes()


def with_key(*fields):
    return header([Tensor()], [key(*fields)]) + W.tobytes()


def with_counts(tensors, keys, rest=b""):
    return b"GGUF" + struct.pack("<IQQ", 3, tensors, keys) + rest


HUGE = 1 << 62
BAD_FILES = {
    "empty": (b"", "is empty"),
    "text": (b"hello", "not a GGUF file"),
    "Git LFS pointer": (b"version https://git-lfs.github.com/spec/v1\nsize 9\n", "Git LFS pointer"),
    "safetensors": (string(b'{"w":{"dtype":"F32"}}'), "safetensors"),
    "web page": (b"<!doctype html>", "web page"),
    "PyTorch checkpoint": (b"PK\3\4" + bytes(30), "zip archive"),
    "older than GGUF": (b"tjgg" + bytes(30), "older than GGUF"),
    "version 1": (header([], version=1), "version 1"),
    "version 4": (header([], version=4), "version 4"),
    "unknown type": (with_tensor(type=99), "unknown type 99"),
    "k not whole blocks": (with_tensor(shape=(40, 2), type=Type.Q4_0), "multiple of q4_0's block"),
    "nine dimensions": (with_tensor(shape=(1,) * 9), "9 dimensions, over the limit"),
    "five dimensions overflow": (with_tensor(shape=(1, 1, 1, HUGE, 8)), "impossible size"),
    "size overflows": (with_tensor(shape=(32, HUGE)), "impossible size"),
    "offset overflows": (with_tensor(offset=2**64 - 32), "impossible size or offset"),
    "offset not aligned": (with_tensor(offset=4), "alignment"),
    "one name twice": (header([Tensor(), Tensor()]) + W.tobytes(), "two tensors are named 'w'"),
    "alignment 0": (header([], [u32_key(b"general.alignment", 0)]), "alignment cannot be 0"),
    "alignment as text": (
        with_key(b"general.alignment", Value.STRING, string(b"8")),
        "whole number",
    ),
    "unknown value type": (with_key(b"a", 13, b""), "unknown type 13"),
    "too many tensors": (with_counts(HUGE, 0), "tensors is over the limit"),
    "too many keys": (with_counts(0, HUGE), "keys is over the limit"),
    "too many parts": (header([], [u32_key(b"split.count", 5000)]), "parts is over the limit"),
    "key too long": (with_counts(0, 1, struct.pack("<Q", HUGE)), "key is over the limit"),
    "name too long": (with_tensor(name=b"w" * 1025), "name is over the limit"),
    "string too long": (with_key(b"a", Value.STRING, struct.pack("<Q", HUGE)), "string is over"),
    "array too long": (with_key(b"a", Value.ARRAY, array(Value.UINT64, HUGE)), "array is over"),
    "nested too deep": (with_key(b"a", Value.ARRAY, nested(9)), "nested over the limit"),
}


@cases(BAD_FILES)
def test_refused(case):
    contents, cause = case
    refused_by_both(write_bytes(contents), cause)


@cases(LATE_EXCESSES)
def test_limit_that_is_passed_late(case):
    write, cause = case
    refused("run", write(), saying=cause, **within_memory(64))


REMOVED = {4: "Q4_2", 5: "Q4_3", 31: "Q4_0_4_4", 32: "Q4_0_4_8", 33: "Q4_0_8_8"}
REMOVED |= {36: "IQ4_NL_4_4", 37: "IQ4_NL_4_8", 38: "IQ4_NL_8_8"}


@cases({name: number for number, name in REMOVED.items()})
def test_removed_type(number):
    saying = [f"type {REMOVED[number]},", "quantize the model again"]
    refused_by_both(write_bytes(with_tensor(type=number)), saying)


def test_every_type_that_cannot_be_read_is_named():
    tensors = [Tensor(b"t%d" % kind, type=kind, offset=32 * i) for i, kind in enumerate([31, 99])]
    refused("run", write_bytes(header(tensors) + bytes(64)), saying=["Q4_0_4_4", "unknown type 99"])


def padded(contents):
    return contents + bytes(-len(contents) % 32)


# 63 rows of 256 weights in a known type, and the bytes that a fork gives each row.
FORKS = {
    "q2_0 as 34 bytes for 128": (42, 68),
    "q2_0 as 40 bytes for 128": (42, 80),
    "q1_0 as 6 bytes for 32": (41, 48),
    "f8_e4m3 as 20 bytes for 32": (43, 160),
    "q4_0 with f32 scales": (Type.Q4_0, 160),
    "q4_K less its minimum": (Type.Q4_K, 142),
}


@cases(FORKS)
def test_a_forks_layout_under_a_known_type(case):
    kind, row_bytes = case
    blocks = bytes(63 * row_bytes)
    first, last = Tensor(b"fork", (256, 63), kind), Tensor(b"fork", (256, 63), kind, W.nbytes)
    after = Tensor(offset=len(padded(blocks)))
    for contents in (
        header([first, after]) + padded(blocks) + W.tobytes(),
        header([after, first]) + padded(blocks) + W.tobytes(),
        header([first, after]) + blocks[:-100],
        header([Tensor(), last]) + W.tobytes() + blocks,
        header([Tensor(), last]) + W.tobytes() + padded(blocks),
    ):
        refused_by_both(write_bytes(contents), "size of tensor 'fork' does not match its type")


@cases({"overlap": W.nbytes - 32, "gap": W.nbytes + 32, "same start": 0})
def test_offsets_that_disagree_with_a_size(offset):
    tensors = [Tensor(), Tensor(b"next", (32, 4), offset=offset)]
    refused_by_both(write_bytes(header(tensors) + bytes(4096)), "does not match its type")


def test_tensors_in_any_order_and_empty_ones():
    tensors = [Tensor(offset=W.nbytes), Tensor(b"empty", (32, 0), offset=32), Tensor(b"first")]
    assert_holds(write_bytes(header(tensors) + bytes(W.nbytes) + W.tobytes()))


def test_last_tensor_cut_short_or_followed_by_other_bytes():
    weights = random_floats(2000, 32)
    whole = Path(write_model("m.gguf", {"w": (weights, Type.Q8_0)})).read_bytes()
    for length in (len(whole) - 1, len(whole) // 2, 65536):
        refused_by_both(write_bytes(whole[:length]), "was the download cut short?")
    decoded = gguf.dequantize(gguf.quantize(weights, Type.Q8_0), Type.Q8_0)
    assert_holds(write_bytes(whole + b"a signature" * 30), expected=decoded)


def test_folder():
    refused_by_both(".", "folder")


def test_names_are_escaped():
    name = b"a\x1b[2J\n\0\xff\xe2\x80\xae\xc3\xa9"
    escaped = r"a\x1b[2J\x0a\x00\xff\xe2\x80\xaeé"
    model = write_bytes(with_tensor(name=name))
    assert escaped in qmat("run", model, "--warmup", 0).stdout
    assert_holds(model, escaped)
    refused("mul", model, "b\x07", "x.npy", "y.npy", saying=[escaped, r"'b\x07'"])


main(globals())
