"""Writes valid files for the fuzzers to start from, into the folders gguf/ and npy/."""

from pathlib import Path

import numpy as np
from models import Type, Value, random_floats, write_model


def add_metadata(writer):
    for kind in Value:
        if kind not in (Value.STRING, Value.ARRAY):
            writer.add_key_value(kind.name, 1, kind)
    writer.add_token_list(["a", "é"])
    writer.add_array("nested", [[1.5], [2.5]])
    writer.add_expert_used_count(2)
    writer.add_custom_alignment(8)


def write_models(folder):
    w = random_floats(2, 32)
    write_model(folder / "floats.gguf", {"w": w[:, :2], "é": np.zeros(2, np.int32)}, add_metadata)
    write_model(folder / "experts.gguf", {"w": (w.reshape(2, 1, 32), Type.Q4_0)})
    write_model(folder / "split.gguf", {"a": w[0], "b": (w, Type.Q8_0)}, split_max_tensors=1)


def write_arrays(folder):
    x = random_floats(2, 3)
    arrays = [x.astype("<f2"), np.asfortranarray(x.astype(">f8")), x[0]]
    for version, array in enumerate(arrays, 1):
        with (folder / f"{version}.npy").open("wb") as file:
            np.lib.format.write_array(file, array, (version, 0))


for name, write in {"gguf": write_models, "npy": write_arrays}.items():
    Path(name).mkdir(exist_ok=True)
    write(Path(name))
