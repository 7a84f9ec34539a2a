"""The installed Python package, on its cpu plugin. .ci/slow/python.sh installs it."""

import gc
import itertools
import subprocess
import sys
import threading
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "cli"))

import gguf
import numpy as np
import qmat
from harness import cases, main
from models import Tensor, Type, header, random_floats, write_bytes, write_model

DEVICE = qmat.Device("cpu")
W = random_floats(40, 64)
DECODED = gguf.dequantize(gguf.quantize(W, Type.Q4_0), Type.Q4_0)
X = random_floats(3, 64, seed=1)


def assert_close(got, expected):
    assert got.shape == expected.shape
    np.testing.assert_allclose(got, expected, rtol=1e-4, atol=1e-4)


def raises(kind, words, function, /, *arguments, **keywords):
    try:
        function(*arguments, **keywords)
    except kind as error:
        assert words in str(error), error
    else:
        raise AssertionError(f"no {kind.__name__}")


def open_model():
    def configure(writer):
        writer.add_token_list([b"a", b"\xff"])
        writer.add_array("nested", [[1.5], [2.5, 3.5]])
        writer.add_uint64("huge", 2**64 - 1)
        writer.add_bool("flag", True)

    tensors = {"w": (W, Type.Q4_0), "norm": W[0], "exps": W.reshape(4, 10, 64)}
    tensors["bytes"] = np.int8(W)
    return qmat.GGUF(Path(write_model("é.gguf", tensors, configure)))


def test_it_runs_on_its_own_libraries_and_plugins():
    mapped = {line.split()[-1] for line in Path("/proc/self/maps").read_text().splitlines()}
    ours = {Path(path) for path in mapped if "libqmat" in path or path.endswith("/cpu.so")}
    assert len(ours) >= 3
    assert all(path.is_relative_to(Path(qmat.__file__).resolve().parent) for path in ours), ours
    assert DEVICE.info in qmat.devices() and DEVICE.info.kind == "cpu"
    assert DEVICE.free_memory() > 0


def test_metadata_and_stored_tensors():
    file = open_model()
    assert file.metadata["general.architecture"] == "llama" and "absent" not in file.metadata
    assert file.metadata["tokenizer.ggml.tokens"] == ["a", "\udcff"]
    assert file.metadata["nested"] == [[1.5], [2.5, 3.5]]
    assert file.metadata["huge"] == 2**64 - 1 and file.metadata["flag"] is True
    w = file.tensors["w"]
    assert (w.type, w.shape) == ("q4_0", (40, 64))
    for rows in (slice(None), 7, [3, 1]):
        np.testing.assert_array_equal(w.decode(rows), DECODED[rows])
    blocks = w.blocks
    del file, w
    gc.collect()
    assert not blocks.flags.writeable and (blocks == gguf.quantize(W, Type.Q4_0)).all()


class OnlyDLPack:
    def __dlpack__(self, **options):
        return X.__dlpack__(**options)

    def __dlpack_device__(self):
        return X.__dlpack_device__()


@cases(
    {
        "a batch": (X, X),
        "a vector": (X[0], X[0]),
        "three dimensions": (X[None], X[None]),
        "no tokens": (X[:0], X[:0]),
        "Fortran order": (np.asfortranarray(X), X),
        "big-endian doubles": (X.astype(">f8"), X),
        "a list": (X.tolist(), X),
        "DLPack": (OnlyDLPack(), X),
    }
)
def test_product(case):
    x, values = case
    assert_close(x @ DEVICE.weights(open_model().tensors["w"]).T, values @ DECODED.T)


def test_loading_with_progress():
    file, reports = open_model(), []
    model = DEVICE.load(file, skip=["exps"], progress=lambda *report: reports.append(report))
    assert list(model) == ["w", "norm"] and reports[0][0] == 0 and reports[-1] == (1696, 1696)
    assert_close(X @ model["w"].T, X @ DECODED.T)
    assert (model["norm"].numpy() == W[0]).all()
    raises(ZeroDivisionError, "", DEVICE.load, file, progress=lambda done, total: total / done)


def test_a_list_runs_again_on_new_values():
    x, y, copied = (DEVICE.empty(shape) for shape in [(3, 64), (3, 40), (3, 40)])
    given, got = X.copy(), np.empty((3, 40), np.float32)
    ops = qmat.List(DEVICE)
    ops.write(x, given)
    ops.node("rms_norm", x, x, epsilon=3)
    ops.mul_mat(y, DEVICE.tensor(W), x, precision="exact")
    ops.node("activation", y, y, function="ReLU")
    ops.copy(copied, y)
    ops.read(copied, got)
    for _ in range(2):
        given += 1
        ops.run()
        normed = given / np.sqrt((given**2).mean(axis=1, keepdims=True) + 3)
        assert_close(got, np.maximum(normed @ W.T, 0))
    assert ops.elapsed() > 0


def test_experts_views_and_quantized_rows():
    experts, ids = DEVICE.load(open_model())["exps"], np.int32([[3, 0], [1, 1], [2, 3]])
    y, turned, rows = DEVICE.empty((3, 2, 10)), DEVICE.empty((64, 3)), DEVICE.empty((3, 64), "q8_0")
    x, ops = DEVICE.tensor(X), qmat.List(DEVICE)
    ops.mul_mat_id(y, experts, x.view((3, 1, 64)), DEVICE.tensor(ids))
    ops.node("copy", turned, x.view((64, 3), strides=(4, 256)))
    ops.node("copy", rows, x)
    ops.run()
    assert_close(y.numpy(), np.einsum("jumk,jk->jum", W.reshape(4, 10, 64)[ids], X))
    assert (turned.numpy() == X.T).all()
    assert_close(rows.numpy(), gguf.dequantize(gguf.quantize(X, Type.Q8_0), Type.Q8_0))


def test_experts_as_one_op():
    rng = np.random.default_rng(1)
    w = {name: rng.standard_normal((4, 64, 64), np.float32) / 8 for name in ("gate", "up", "down")}
    ids, mix = np.int32([[3, 0], [1, 1], [2, 3]]), rng.random((3, 2), np.float32)
    y, x, ops = DEVICE.empty((3, 64)), DEVICE.tensor(X), qmat.List(DEVICE)
    operands = {name: DEVICE.weights(matrices, "exact") for name, matrices in w.items()}
    operands |= {"ids": DEVICE.tensor(ids), "router_weights": DEVICE.tensor(mix), "residual": x}
    ops.experts(y, x, activation={"function": "relu"}, precision="exact", **operands)
    ops.run()
    gate, up = (np.einsum("jumk,jk->jum", w[name][ids], X) for name in ("gate", "up"))
    terms = np.einsum("jumk,juk->jum", w["down"][ids], np.maximum(gate, 0) * up)
    assert_close(y.numpy(), np.einsum("jum,ju->jm", terms, mix) + X)


def test_weights_are_packed_on_the_device():
    blocks, y = DEVICE.tensor(np.float32(W)), DEVICE.empty((3, 40))
    weights, ops = DEVICE.weights_for(blocks), qmat.List(DEVICE)
    ops.pack(weights, blocks)
    ops.mul_mat(y, weights, DEVICE.tensor(X))
    ops.run()
    assert_close(y.numpy(), X @ W.T)


NEEDED = {"activation": {"function": "tanh"}, "glu": {"function": "silu"}}
NEEDED |= {"rope": {"dims": 2, "base": 10}, "reduce": {"reduction": "sum"}}
NEEDED |= {"router": {"gating": "sigmoid"}, "norm_rope": NEEDED["rope"]}


@cases({name: name for name in qmat.node_names()})
def test_the_library_gets_the_parameters_of_every_node(name):
    """The core looks at a node's parameters first, and then at its result."""
    outside = DEVICE.empty([4]).view([4], offset=4)
    node = qmat.List(DEVICE).node
    raises(qmat.InvalidError, "dst", node, name, outside, **NEEDED.get(name, {}))


def test_a_node_with_two_results():
    weights, ids, ops = DEVICE.empty([1]), DEVICE.empty([1], "i32"), qmat.List(DEVICE)
    logits = DEVICE.tensor(np.log(np.float32([0.2, 0.7, 0.1])))
    ops.node("router", weights, logits, dst2=ids, gating="softmax")
    ops.run()
    assert ids.numpy() == [1]
    assert_close(weights.numpy(), np.float32([0.7]))


def test_refusals():
    weights, tensor, ops = DEVICE.weights(W), DEVICE.empty([4]), qmat.List(DEVICE)
    raises(qmat.UnsupportedError, "found cpu:0", qmat.Device, "abacus", "cpu")
    raises(qmat.Error, "No such file", qmat.GGUF, "absent.gguf")
    raises(ValueError, "web page", qmat.GGUF, write_bytes(b"<html>"))
    removed = qmat.GGUF(write_bytes(header([Tensor(type=31)]) + bytes(36), "removed.gguf"))
    raises(qmat.UnsupportedError, "Q4_0_4_4", DEVICE.weights, removed.tensors["w"])
    raises(ValueError, "must be 64", weights.multiply, X.T)
    raises(ValueError, "real numbers", weights.multiply, X * 1j)
    raises(ValueError, "none of", weights.multiply, X, "sloppy")
    raises(ValueError, "float64", DEVICE.weights, np.float64(W))
    raises(ValueError, "cannot have the shape", DEVICE.empty, [33], "q4_0")
    raises(ValueError, "strides", tensor.view, [2, 2], [0, 4])
    raises(ValueError, "bytes", tensor.write, [1, 2, 3])
    raises(ValueError, "outside", tensor.view([4], offset=4).numpy)
    raises(ValueError, "does not hold f32", ops.read, tensor, np.empty(4, np.int32))
    raises(ValueError, "none of epsilon", ops.node, "rms_norm", tensor, tensor, eps=1)


def long_list(device):
    weights = device.weights(np.ones((512, 512), np.float32))
    x, y = device.tensor(np.ones((256, 512), np.float32)), device.empty((256, 512))
    ops = qmat.List(device)
    for _ in range(4):
        ops.mul_mat(y, weights, x)
    return [ops, weights, x, y]


def test_other_threads_run_during_a_wait():
    """With no switches by time, only a call that releases the GIL lets the other thread in."""
    ops, seen, waiting, done = long_list(DEVICE)[0], set(), False, threading.Event()

    def watch():
        while not done.wait(0.001):
            seen.add(waiting)

    thread, interval = threading.Thread(target=watch), sys.getswitchinterval()
    sys.setswitchinterval(1000)
    thread.start()
    for _ in range(100):
        if True not in seen:
            ops.submit()
            waiting = True
            ops.wait()
            waiting = False
    done.set()
    sys.setswitchinterval(interval)
    thread.join()
    assert True in seen


def test_objects_go_in_any_order_while_a_list_runs():
    for order in itertools.islice(itertools.permutations(range(5)), 0, None, 13):
        device = qmat.Device("cpu")
        objects = [*long_list(device), device]
        del device
        objects[0].submit()
        objects.append(objects)  # the last one goes with a cycle
        for index in order[:-1]:
            objects[index] = None
        del objects
        gc.collect()


def test_a_list_keeps_its_operands():
    ops, *_, y = long_list(qmat.Device("cpu"))
    del _
    gc.collect()
    ops.run()
    assert (y.numpy() == 512).all()


def test_exit_while_a_list_runs():
    script = """if True:
        import numpy as np, qmat
        device = qmat.Device("cpu")
        ops, x = qmat.List(device), device.tensor(np.ones((512, 512), np.float32))
        y = device.empty((512, 512))
        ops.mul_mat(y, x, x)
        ops.read(y, np.empty((512, 512), np.float32))
        ops.submit()"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, check=False)
    assert (done.returncode, done.stderr) == (0, b"")


def test_warnings_go_to_the_logger():
    command = [sys.executable, "-c", "import qmat; assert not qmat.devices()"]
    done = subprocess.run(
        command, env={"QMAT_PLUGIN_PATH": "here"}, capture_output=True, check=True
    )
    assert b"must be absolute" in done.stderr


main(globals())
