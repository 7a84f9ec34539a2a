"""Measures how long the qmat on the path takes to open a model, and to refuse one at a limit.

Each figure is the least processor time of several runs, less that for a model of one tensor. A
refusal has 64 MiB of memory beside the mapped file.
"""

import resource
import subprocess

from harness import empty_folder
from models import LATE_EXCESSES, write_many_tensors

RUNS = 15


def children_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def seconds_until(message, model, memory):
    """`qmat mul` opens the model and finds the tensor before it looks for the tokens."""
    before = children_seconds()
    done = subprocess.run(
        ["qmat", "mul", model, "last", "absent.npy", "y.npy"],
        capture_output=True,
        text=True,
        check=False,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (memory, memory)),
    )
    assert message in done.stderr, done.stderr
    return children_seconds() - before


def milliseconds(message, model, memory=resource.RLIM_INFINITY):
    return 1000 * min(seconds_until(message, model, memory) for _ in range(RUNS))


with empty_folder():
    start = milliseconds("absent.npy", write_many_tensors(1))
    for count in (2_600, 26_000, 260_000):
        spent = milliseconds("absent.npy", write_many_tensors(count)) - start
        print(f"{spent:7.1f} ms to open {count} tensors")
    for name, (write, cause) in LATE_EXCESSES.items():
        print(f"{milliseconds(cause, write(), 64 << 20) - start:7.1f} ms to refuse {name}")
