"""qmat mul, with .npy files of every kind."""

import os
import resource
import signal
import struct
from pathlib import Path

import gguf
import numpy as np
from harness import cases, main, multiply, qmat, refused
from models import Type, random_floats, write_bytes, write_model

M, K = 40, 96
W = random_floats(M, K)
DECODED = gguf.dequantize(gguf.quantize(W, Type.Q8_0), Type.Q8_0).astype(np.float64)
X = random_floats(5, K, seed=1)
MUL = ("mul", "model.gguf", "blk.0.attn_q.weight", "x.npy", "y.npy")


def prepare(x=X):
    tensors = {
        "blk.0.attn_q.weight": (W, Type.Q8_0),
        "blk.0.attn_norm.weight": W[0],
        "blk.0.ffn_up_exps.weight": random_floats(2, 3, K),
        "output.weight": W,
        "table": np.zeros((2, K), np.int32),
    }
    write_model("model.gguf", tensors)
    np.save("x.npy", x)


def assert_product(y, x):
    expected = x.astype(np.float64) @ DECODED.T
    assert y.dtype == np.float32 and y.shape == expected.shape
    errors = np.linalg.norm(y - expected, axis=-1) / np.linalg.norm(expected, axis=-1)
    assert np.all(errors <= 1e-5), errors


ARRAYS = {
    f"{order}f{size}": X.astype(f"{order}f{size}") for order in "<>" for size in (2, 4, 8)
} | {
    "Fortran order": np.asfortranarray(X),
    "one dimension": X[0],
    "one row": X[:1],
    "no rows": X[:0],
}


@cases(ARRAYS)
def test_array(x):
    prepare()
    assert_product(multiply(*MUL[1:3], x, "--precision", "exact"), x)


@cases({str(major): (major, 0) for major in (1, 2, 3)})
def test_header_version(version):
    prepare()
    with Path("x.npy").open("wb") as file:
        np.lib.format.write_array(file, X, version)
    qmat(*MUL, "--precision", "exact")
    assert_product(np.load("y.npy"), X)


def npy(dictionary, data=b""):
    return b"\x93NUMPY\1\0" + struct.pack("<H", len(dictionary)) + dictionary.encode() + data


def with_shape(shape, data=b""):
    return npy(f"{{'descr': '<f4', 'fortran_order': False, 'shape': {shape}}}", data)


def test_header_from_another_writer():
    prepare()
    write_bytes(npy('{"shape":(5L,96L),"fortran_order":False,"descr":"<f4"}', X.tobytes()), "x.npy")
    qmat(*MUL, "--precision", "exact")
    assert_product(np.load("y.npy"), X)


def assert_refused_and_nothing_lost(arguments, saying, **options):
    Path("y.npy").write_bytes(b"precious")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    refused(*arguments, saying=saying, **options)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@cases(
    {
        "wrong k": (X[:, :64], "tokens of length 64, but 'blk.0.attn_q.weight' has k = 96"),
        "transposed": (X.T, "transposed"),
        "integers": (X.astype(np.int32), "'<i4'"),
        "complex": (X.astype(np.complex64), "'<c8'"),
        "objects": (X.astype(object), "'|O'"),
        "records": (np.zeros(K, [("a", "f4")]), "records"),
        "no dimensions": (np.float32(1), "0 dimensions"),
        "three dimensions": (X[None], "3 dimensions"),
        "beyond float32": (np.full(K, 1e300), "too large for float32"),
    }
)
def test_refused_array(case):
    prepare(case[0])
    assert_refused_and_nothing_lost(MUL, ["x.npy", case[1]])


@cases(
    {
        "empty": (b"", "is empty"),
        "text": (b"1,2,3\n", "not a .npy file"),
        ".npz": (b"PK\3\4" + bytes(30), ".npz"),
        "GGUF": (b"GGUF" + bytes(30), "but a GGUF file"),
        "version 4": (b"\x93NUMPY\4\0" + bytes(30), "version 4"),
        "header too long": (b"\x93NUMPY\2\0\xff\xff\xff\xff", "over the limit"),
        "only the magic": (b"\x93NUMPY", "truncated"),
        "truncated header": (with_shape((5, K))[:30], "truncated"),
        "truncated data": (with_shape((5, K), X.tobytes()[:-1]), "truncated"),
        "size overflows": (with_shape((2**62, 2**62)), "truncated"),
        "negative length": (with_shape((-1, K)), "'shape'"),
        "shape never ends": (with_shape("(5, 96"), "'shape'"),
        "no keys": (npy("{}"), "'descr'"),
        "no order": (npy("{'descr': '<f4', 'shape': (96,)}"), "'fortran_order'"),
    }
)
def test_refused_file(case):
    prepare()
    write_bytes(case[0], "x.npy")
    assert_refused_and_nothing_lost(MUL, ["x.npy", case[1]])


@cases(
    {
        "mistyped": ("blk.0.atn_q.weight", "nearest names: blk.0.attn_q.weight,"),
        "part of a name": ("output", "nearest names: output.weight,"),
        "a vector": ("blk.0.attn_norm.weight", "not a matrix"),
        "experts": ("blk.0.ffn_up_exps.weight", "3 dimensions"),
        "integers": ("table", "i32, which is not a weight type"),
    }
)
def test_refused_tensor(case):
    prepare()
    assert_refused_and_nothing_lost(("mul", "model.gguf", case[0], "x.npy", "y.npy"), case[1])


@cases({name: name for name in ("model.gguf", "x.npy")})
def test_result_never_replaces(name):
    prepare()
    assert_refused_and_nothing_lost((*MUL[:-1], f"./{name}"), "is an input")


def test_missing_plugin():
    prepare()
    assert_refused_and_nothing_lost((*MUL, "--plugin", "absent"), "absent")


def test_missing_folder():
    prepare()
    assert_refused_and_nothing_lost((*MUL[:-1], "absent/y.npy"), "cannot write absent/y.npy")


def test_write_that_fails_halfway():
    def limit_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))

    prepare()
    assert_refused_and_nothing_lost(MUL, "cannot write y.npy", preexec_fn=limit_files)


def test_replacing_keeps_the_link_and_the_mode():
    prepare()
    Path("real.npy").touch(0o600)
    Path("y.npy").symlink_to("real.npy")
    qmat(*MUL, "--precision", "exact")
    assert Path("y.npy").is_symlink() and Path("real.npy").stat().st_mode & 0o777 == 0o600
    assert_product(np.load("real.npy"), X)


def test_new_file_follows_the_umask():
    prepare()
    qmat(*MUL, umask=0o027)
    assert Path("y.npy").stat().st_mode & 0o777 == 0o640


def test_result_into_a_pipe():
    prepare()
    os.mkfifo("y.npy")
    reader = os.open("y.npy", os.O_RDONLY | os.O_NONBLOCK)
    qmat(*MUL, "--precision", "exact")
    assert_product(np.load(write_bytes(os.read(reader, 4096), "piped.npy")), X)
    os.close(reader)


main(globals())
