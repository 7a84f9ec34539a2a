"""Runs llama.cpp's test-llama-archs: a tiny model of every architecture, against the CPU.

Each architecture gets a process, so that the others still run if one crashes.
"""

import ctypes
import itertools
import re
import shutil
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import programs

PROGRAM = "test-llama-archs"
# The device or way to split a model, and the verdicts.
ROW = re.compile(r"^\| *[\w.-]+\| *([^|]+)\| *(?:Dense|MoE)\|([^|]*)\|", re.MULTILINE)


def architectures():
    """The program cannot list them, so this asks its library."""
    program = shutil.which(PROGRAM) or sys.exit(f"{PROGRAM} is not on the PATH")
    name_of = ctypes.CDLL(Path(program).with_name("libllama.so"))["_Z15llama_arch_name8llm_arch"]
    name_of.restype = ctypes.c_char_p
    names = (name_of(number).decode() for number in itertools.count())
    return list(itertools.takewhile(lambda name: "unknown" not in name, names))


def run(arguments, name):
    """A verdict, and the output."""
    for _ in range(3):  # llama.cpp may exit before the end of its log is written
        with tempfile.TemporaryDirectory() as folder:  # its files have the same names in each run
            command = [PROGRAM, "--arch", name, "--seed", arguments.seed]
            status, output = programs.run(command, TMPDIR=folder, OMP_THREAD_LIMIT=1)
        if status or "Summary:" in output:
            break
    if not status and "no tests executed" in output:
        return "not tested by llama.cpp", output
    served = any(
        arguments.device in device and "QMAT" in device and "OK" in verdict
        for device, verdict in ROW.findall(output)
    )
    if served and not status:
        return "passed", output
    return "failed", f"{programs.tail(output, 12)}\nexit status {status}"


def main():
    parser = programs.argument_parser(__doc__)
    parser.add_argument("--select", default=".*", help="a pattern for the whole name")
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()

    names = [name for name in architectures() if re.fullmatch(arguments.select, name)]
    counts = Counter(passed=0, failed=0)
    with ThreadPoolExecutor(arguments.jobs) as pool:
        results = pool.map(lambda name: run(arguments, name), names)
        for name, (verdict, output) in zip(names, results, strict=True):
            counts[verdict] += 1
            if verdict == "failed":
                print(f"{name} failed on {arguments.device}:\n{output}\n", flush=True)
    print(f"{PROGRAM}:", ", ".join(f"{count} {verdict}" for verdict, count in counts.items()))
    sys.exit(counts["failed"] > 0 or counts["passed"] == 0)


if __name__ == "__main__":
    main()
