"""Times a model in llama-bench through qmat and through ggml's own GPU back ends.

Each back end's predictions are first compared with the CPU's, for a prompt and token by token.
The rates go to standard output as CSV, and all else to standard error. qmat's llama.cpp is the one
on the PATH, and GGML_BACKEND_PATH names its back end.
"""

import argparse
import contextlib
import csv
import json
import os
import re
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np

TEXT = "/usr/share/common-licenses/GPL-3"
# The CPU rounds activations to 8 bits, which alone costs 0.005 on the 8B-shaped model.
MOST_DIVERGENCE = 0.02


@dataclass
class Backend:
    name: str
    device: str  # as llama.cpp's --device takes it
    folder: Path | None = None  # of its programs, if they are not those on the PATH
    placement: tuple[str, ...] = ()  # further options, for every program
    remote: bool = False  # behind ggml's RPC server

    def path_of(self, program: str) -> str:
        return str(self.folder / program) if self.folder else program

    def environment(self) -> dict[str, str]:
        variables = dict(os.environ)
        if self.device != "QMAT":
            variables.pop("GGML_BACKEND_PATH", None)
        return variables

    @contextlib.contextmanager
    def rpc_server(self) -> Iterator[str]:
        """Yields its address on loopback."""
        with socket.create_server(("127.0.0.1", 0)) as probe:
            host, port = probe.getsockname()
        command = [self.path_of("ggml-rpc-server"), "--host", host, "--port", str(port)]
        command += ["-d", self.device]
        with subprocess.Popen(command, env=self.environment(), stdout=subprocess.DEVNULL) as server:
            try:
                while server.poll() is None:
                    with (
                        contextlib.suppress(ConnectionRefusedError),
                        socket.create_connection((host, port)),
                    ):
                        break
                    time.sleep(0.1)
                yield f"{host}:{port}"
            finally:
                server.terminate()

    def run(self, program: str, *options: object) -> str:
        if self.remote:
            # A server for each run: it takes one client at a time, and holds memory while idle.
            with self.rpc_server() as address:
                placement = ("--rpc", address, *self.placement)
                return Backend(self.name, "RPC0", self.folder, placement).run(program, *options)
        command = [self.path_of(program), *self.placement, *map(str, options)]
        command += ["--device", self.device, "-ngl", "0" if self.device == "none" else "999"]
        done = subprocess.run(
            command,
            env=self.environment(),
            capture_output=True,
            text=True,
            errors="replace",
            check=False,
        )
        if done.returncode:
            sys.exit(f"{done.stderr[-3000:]}\n{' '.join(command)}: exit status {done.returncode}")
        return done.stdout


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def name_device(backend: Backend) -> None:
    """With no GPU, qmat's back end would leave the work to the CPU, under qmat's name."""
    listed = re.search(rf"{backend.device}: (.*)", backend.run("llama-bench", "--list-devices"))
    if not listed or "no GPU" in listed[1]:
        sys.exit(f"{backend.name} has no device")
    say(f"{backend.name}: {listed[1]}")


def predict(backend: Backend, arguments: argparse.Namespace, batch: int) -> np.ndarray:
    """Log probabilities for each token in the second half of a prompt."""
    options = ["--model", arguments.model, "--file", TEXT, "--chunks", 1, "--no-warmup"]
    options += ["-c", arguments.prompt, "-b", arguments.prompt, "-ub", batch, "--fit", "off"]
    on_gpu = ["-fa", "on", "-t", 6 if arguments.cpu_moe else 2]
    options += ["-fa", "off", "--no-repack"] if backend.device == "none" else on_gpu
    with tempfile.NamedTemporaryFile() as file:
        backend.run("llama-perplexity", *options, "--kl-divergence-base", file.name)
        # After "_logits_", three counts and the tokens, a row is an f32 scale and offset, then
        # 16-bit codes padded to an even number.
        context, vocabulary = np.fromfile(file.name, "<i4", count=2, offset=8)
        rows = np.fromfile(file.name, "<u2", offset=20 + 4 * context)
    rows = rows.reshape(-1, 4 + vocabulary + vocabulary % 2)
    scale, offset = np.hsplit(rows[:, :4].copy().view("<f4"), 2)
    return rows[:, 4 : 4 + vocabulary] * scale + offset


def cpu_predictions(arguments: argparse.Namespace) -> np.ndarray:
    """They take longer than the GPU's, and so are kept beside the model."""
    kept = arguments.model.with_suffix(f".cpu{arguments.prompt}.npy")
    if kept.exists() and kept.stat().st_mtime > arguments.model.stat().st_mtime:
        return np.load(kept)
    predictions = predict(Backend("CPU", "none"), arguments, arguments.prompt)
    with contextlib.suppress(PermissionError):
        np.save(kept, predictions)
    return predictions


def check_predictions(backends: list[Backend], arguments: argparse.Namespace) -> bool:
    """A few at once, which also compiles the kernels."""
    ways = {"prompt": arguments.prompt, "token by token": 1}
    ways |= {f"{count} tokens at a time": count for count in arguments.sequences}
    with ThreadPoolExecutor(arguments.jobs) as pool:
        reference = pool.submit(cpu_predictions, arguments)
        results = {
            f"{backend.name}, {way}": pool.submit(predict, backend, arguments, batch)
            for backend in backends
            for way, batch in ways.items()
        }
    expected, agree = reference.result(), True
    probabilities = np.exp(expected)
    for name, result in results.items():
        divergence = (probabilities * (expected - result.result())).sum(axis=1).mean()
        close = bool(abs(divergence) < MOST_DIVERGENCE)
        say(f"{name}: KL divergence from the CPU {divergence:.5f}{'' if close else ', TOO MUCH'}")
        agree &= close
    return agree


@contextlib.contextmanager
def memory_watched(name: str) -> Iterator[None]:
    """Reports the most that the first NVIDIA GPU held meanwhile, beyond what it held before."""
    if not shutil.which("nvidia-smi"):
        yield
        return
    query = ["nvidia-smi", "--id=0", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]
    before = int(subprocess.check_output(query))
    with subprocess.Popen([*query, "--loop-ms=200"], stdout=subprocess.PIPE) as watcher:
        try:
            yield
        finally:
            watcher.terminate()
        samples = [int(word) for word in watcher.communicate()[0].split() if word.isdigit()]
    say(f"{name}: device memory {max(samples) - before} MiB" if samples else f"{name}: no samples")


def rates(backend: Backend, arguments: argparse.Namespace) -> Iterator[tuple[str, float]]:
    """Generation goes first. A few prompts are too short for an idle GPU to raise its clocks."""
    options = ["--model", arguments.model, "-fa", 1, "-d", arguments.depths, "-o", "json"]
    options += ["-p", 0, "-n", arguments.generate, "-pg", f"{arguments.prompt},0"]
    options += ["-r", arguments.discard + arguments.repetitions]
    with memory_watched(backend.name):
        output = backend.run("llama-bench", *options)
    for result in json.loads(output):
        test = f"tg{result['n_gen']}" if result["n_gen"] else f"pp{result['n_prompt']}"
        test += f"@{result['n_depth']}" if result["n_depth"] else ""
        samples = result["samples_ts"][arguments.discard :]
        say(f"{backend.name}, {test}: from {min(samples):.1f} to {max(samples):.1f}")
        yield test, statistics.mean(samples)


def batch_rates(backend: Backend, arguments: argparse.Namespace) -> Iterator[tuple[str, float]]:
    """Of several sequences that generate at once. Each count runs twice, first to compile."""
    if not arguments.sequences:
        return
    counts = ",".join(str(count) for count in arguments.sequences for _ in range(2))
    options = ["--model", arguments.model, "-fa", "on", "-c", 256 * max(arguments.sequences)]
    options += ["-npp", 128, "-ntg", 48, "-npl", counts, "--output-format", "jsonl"]
    lines = backend.run("llama-batched-bench", *options).splitlines()
    results = [json.loads(line) for line in lines if line.startswith("{")]
    for count, result in zip(arguments.sequences, results[1::2], strict=True):
        yield f"batch{count}", result["speed_tg"]


def measure(backends: list[Backend], arguments: argparse.Namespace) -> None:
    agree = arguments.unchecked or check_predictions(backends, arguments)
    if arguments.only_check:
        sys.exit(0 if agree else "Some predictions are wrong.")
    model = arguments.model.stem + "+cpu-moe" * arguments.cpu_moe + "+rpc" * arguments.rpc
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(["model", "test", "backend", "tokens_per_s"])
    for backend in backends:
        for test, rate in chain(rates(backend, arguments), batch_rates(backend, arguments)):
            writer.writerow([model, test, backend.name, f"{rate:.1f}"])
        sys.stdout.flush()
    if not agree:
        sys.exit("Some predictions are wrong, so their rates mean nothing.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--vulkan", type=Path, help="the programs of a llama.cpp built for Vulkan")
    parser.add_argument("--cuda", type=Path, help="the programs of one built for CUDA")
    parser.add_argument("--no-qmat", action="store_true", help="only those peers")
    parser.add_argument("--unchecked", action="store_true", help="for tuning, or after a check")
    parser.add_argument("--only-check", action="store_true", help="may share the GPU with others")
    parser.add_argument("--cpu-moe", action="store_true", help="keep the experts in host memory")
    parser.add_argument("--rpc", action="store_true", help="through each one's ggml-rpc-server")
    parser.add_argument("--prompt", type=int, default=512, help="tokens")
    parser.add_argument("--generate", type=int, default=128, help="tokens")
    parser.add_argument("--depths", default="0", help="tokens already in the cache: 0,8192")
    parser.add_argument(
        "--sequences",
        type=lambda text: [int(word) for word in text.split(",")],
        default=[],
        help="generating at once: 4,8,16,32,64",
    )
    parser.add_argument("--jobs", type=int, default=4, help="checks at once, each with the model")
    parser.add_argument("--repetitions", type=int, default=5)
    parser.add_argument("--discard", type=int, default=4, help="repetitions before those")
    arguments = parser.parse_args()

    backends = [] if arguments.no_qmat else [Backend("qmat", "QMAT")]
    if arguments.vulkan:
        backends.append(Backend("vulkan", "Vulkan0", arguments.vulkan))
    if arguments.cuda:
        backends.append(Backend("cuda", "CUDA0", arguments.cuda))
    for backend in backends:
        name_device(backend)
        backend.placement = ("-ot", "exps=CPU") if arguments.cpu_moe else ()
        backend.remote = arguments.rpc
    measure(backends, arguments)


if __name__ == "__main__":
    main()
