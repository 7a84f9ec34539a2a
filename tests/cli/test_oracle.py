"""Decoding, against code that is not ours: W times the identity is W as the gguf package has it."""

import gguf
import numpy as np
from harness import cases, main, multiply, qmat
from models import Tensor, header, write_bytes

K = 256
# A row holds at least 32 codebook indices, so each of the largest book's 2048 comes about 64 times.
ROWS = 4096


def scale_of(blocks):
    return blocks[:, :2].copy().view("<f2").astype(np.float32)


def decode_q1_0(blocks):
    bits = np.unpackbits(blocks[:, 2:], axis=1, bitorder="little")
    return np.where(bits, scale_of(blocks), -scale_of(blocks))


def decode_q2_0(blocks):
    codes = (blocks[:, 2:, None] >> np.arange(0, 8, 2)) & 3
    return (codes.reshape(len(blocks), -1).astype(np.float32) - 1) * scale_of(blocks)


def decode_f8_e4m3(blocks):
    """By the definition in OCP's 8-bit floating point specification."""
    exponent, mantissa = (blocks >> 3 & 15).astype(int), (blocks & 7) / 8
    magnitude = np.where(exponent, (1 + mantissa) * 2.0 ** (exponent - 7), mantissa * 2.0**-6)
    magnitude[blocks & 127 == 127] = np.nan
    return np.where(blocks >> 7, -magnitude, magnitude).astype(np.float32)


def from_package(name):
    kind = gguf.GGMLQuantizationType[name.upper()]
    return kind, *gguf.GGML_QUANT_SIZES[kind], lambda blocks: gguf.dequantize(blocks, kind)


PACKAGE_TYPES = """f32 f16 bf16 q4_0 q4_1 q5_0 q5_1 q8_0 mxfp4 q2_K q3_K q4_K q5_K q6_K iq1_s iq1_m
    iq2_xxs iq2_xs iq2_s iq3_xxs iq3_s iq4_nl iq4_xs tq1_0 tq2_0 nvfp4"""

# The type's number, the weights and the bytes of a block, and its decoder.
FORMATS = {name: from_package(name) for name in PACKAGE_TYPES.split()} | {
    "q1_0": (41, 128, 18, decode_q1_0),
    "q2_0": (42, 64, 18, decode_q2_0),
    "f8_e4m3": (43, 1, 1, decode_f8_e4m3),
}


def finite_blocks(count, block_bytes, decode):
    """Every byte takes every value, but for those that make a weight NaN or infinite."""
    column = np.resize(np.arange(256, dtype=np.uint8), 2 * count)
    blocks = np.random.default_rng(0).permuted(np.tile(column[:, None], block_bytes), axis=0)
    with np.errstate(all="ignore"):
        blocks = blocks[np.isfinite(decode(blocks)).all(axis=1)][:count]
    values_seen = [len(np.unique(byte)) for byte in blocks.T]
    assert min(values_seen) >= 248 and sum(seen < 256 for seen in values_seen) <= 2
    return blocks


@cases(FORMATS)
def test_decodes_as_the_oracle(description):
    number, block_weights, block_bytes, decode = description
    blocks = finite_blocks(ROWS * K // block_weights, block_bytes, decode)
    model = write_bytes(header([Tensor(shape=(K, ROWS), type=number)]) + blocks.tobytes())
    y = multiply(model, "w", np.eye(K, dtype=np.float32), "--precision", "exact")
    np.testing.assert_array_equal(y.T, decode(blocks).reshape(ROWS, K))


def test_f8_e4m3_has_nan_and_no_infinity():
    codes = np.array([0x7E, 0x7F, 0xFF, 0xFE], np.uint8)
    model = write_bytes(header([Tensor(shape=(1, 4), type=43)]) + codes.tobytes())
    y = multiply(model, "w", np.ones(1, np.float32))
    np.testing.assert_array_equal(y, [448, np.nan, np.nan, -448])


def test_no_type_lacks_an_oracle():
    lines = qmat("check", "--case", "round-trip").stdout.splitlines()
    assert {line.split()[4] for line in lines if line.startswith("ok")} == set(FORMATS)


main(globals())
