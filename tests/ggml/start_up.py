"""How llama-server starts on a machine with no GPU, and with a model that does not fit.

It takes llama-server from the PATH, and the back end from GGML_BACKEND_PATH. Software drivers may
be installed: they do not count as a GPU.
"""

import dataclasses
import math
import os
import re
import tempfile
import unittest
from pathlib import Path

import gguf
import numpy as np
import programs
import tiny_models
from models import BYTES, HALVES, PROMPT, TEXT, error
from server import Server

# The cpu plugin's memory is the process's, so this makes it a device of 1 GiB.
LIMITED = ["prlimit", f"--data={1 << 30}"]


def write_large(path):
    """1.5 GB of zeros, which take no room on disk."""
    model = dataclasses.replace(tiny_models.MODELS["mistral"], width=4096, heads=32, layers=11)
    writer, size = tiny_models.start(path, model), 0
    for name, shape in tiny_models.all_shapes("mistral", model).items():
        kind = model.kind if len(shape) == 2 else gguf.GGMLQuantizationType.F32
        count = math.prod(gguf.quant_shape_to_byte_shape(shape, kind))
        writer.add_tensor_info(f"{name}.weight", shape, np.dtype("f4"), count, kind)
        size += count + writer.data_alignment
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    writer.close()
    os.truncate(path, path.stat().st_size + size)


def own_lines(log):
    return re.findall(r"ggml-qmat: (.*)", log)


def ran_on_qmat(log):
    return bool(re.search(r"## SPLIT #\d+: QMAT", log))


class StartUp(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        scratch = tempfile.TemporaryDirectory()
        cls.addClassCleanup(scratch.cleanup)
        cls.folder = Path(scratch.name)
        tiny_models.write(cls.folder, "llama")
        cls.exact, _ = cls.predict([], "llama-F32", GGML_BACKEND_PATH=None)

    @classmethod
    def server(cls, options, model="llama", prefix=(), **changes):
        changes = {"QMAT_DEVICE": None, "GGML_SCHED_DEBUG": 1} | changes
        return Server(cls.folder / f"{model}.gguf", options, prefix, **changes)

    @classmethod
    def predict(cls, *arguments, **changes):
        with cls.server(*arguments, **changes) as server:
            logits = server.complete(PROMPT, TEXT)[0] if server.becomes_healthy() else None
        if logits is None or server.status:
            raise AssertionError(programs.tail(server.log))
        return logits, server.log

    def assert_refused(self, server, message):
        with server:
            self.assertFalse(server.becomes_healthy())
        self.assertEqual(server.status, 1, programs.tail(server.log))
        self.assertRegex(" ".join(own_lines(server.log)), message)

    def test_no_gpu_leaves_the_work_to_ggml(self):
        alone, _ = self.predict([], GGML_BACKEND_PATH=None)
        logits, log = self.predict([])
        self.assertRegex(" ".join(own_lines(log)), "no GPU")
        self.assertFalse(ran_on_qmat(log))
        self.assertEqual(error(logits, alone), 0)

    def test_device_flag_runs_with_no_gpu(self):
        logits, _ = self.predict(["--device", "QMAT"])
        self.assertLess(error(logits, self.exact), BYTES)

    def test_named_device_needs_no_flags(self):
        logits, log = self.predict([], QMAT_DEVICE="cpu")
        self.assertTrue(ran_on_qmat(log))
        self.assertEqual(programs.most_splits(log), 2)
        self.assertLess(error(logits, self.exact), HALVES)
        self.assertEqual(len([line for line in own_lines(log) if "cpu:0" in line]), 1)

    def test_unknown_device_is_refused(self):
        self.assert_refused(self.server(["--device", "QMAT"], QMAT_DEVICE="abacus"), "abacus")

    def test_model_that_does_not_fit_fails_at_load(self):
        options = ["--device", "QMAT", "-ngl", 99, "--fit", "off", "-c", 256, "--no-warmup"]
        self.predict(options, prefix=LIMITED, QMAT_DEVICE="cpu")
        write_large(self.folder / "large.gguf")
        self.assert_refused(self.server(options, "large", LIMITED, QMAT_DEVICE="cpu"), "memory")

    def test_cache_that_does_not_fit_fails_at_load(self):
        options = ["--device", "QMAT", "-ngl", 99, "--fit", "off", "-c", 1 << 22, "-np", 64]
        self.assert_refused(self.server(options, prefix=LIMITED, QMAT_DEVICE="cpu"), "memory")


if __name__ == "__main__":
    unittest.main()
