"""Writes the files that api.c reads, in the current folder."""

import numpy as np
from models import Tensor, Type, Value, header, write_bytes, write_model, write_sparse


def add_metadata(writer):
    for kind in Value:
        if kind not in (Value.STRING, Value.ARRAY):
            signed = kind.name.startswith(("INT", "FLOAT"))
            writer.add_key_value(f"kind.{kind.value}", -2 if signed else 1, kind)
    writer.add_uint64("huge", 2**64 - 1)
    writer.add_string("text", "été")
    writer.add_array("words", ["a", "", "bc"])
    writer.add_array("nested", [[1.5, 2.5], [3.5]])


ramp = np.arange(64 * 32, dtype=np.float32).reshape(64, 32)
tensors = {
    "w.weight": (ramp, Type.Q8_0),
    "norm.weight": ramp[1],
    "exps.bias": ramp[:2],
    "table": ramp.astype(np.int32),
    "five": ramp.reshape(2, 2, 4, 4, 32),
}
write_model("m.gguf", tensors, add_metadata, split_max_tensors=3)
write_model("damaged.gguf", {"w": np.full((2, 32), np.nan, np.float32)})
write_bytes(header([Tensor(type=31)]) + bytes(36), "removed.gguf")

# model.gguf: over one chunk of the loader, with a mark in its last bytes.
start = header([Tensor(shape=(4096, 4200))])
with open(write_sparse(start, len(start) + 4096 * 4200 * 4 - 4), "ab") as file:  # noqa: PTH123
    file.write(np.float32(7).tobytes())
