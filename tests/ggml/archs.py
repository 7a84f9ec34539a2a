"""Runs llama.cpp's test-llama-archs: a tiny model of every architecture, against the CPU.

Each architecture gets a process, so that the others still run if one crashes. The table gives each
one's graph splits, of which a model that is wholly on the device has 2, and the ops that fell to
the CPU. The run also fails if one of the main families has more, or over a tenth of all do.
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
from typing import NamedTuple

import programs

PROGRAM = "test-llama-archs"
# A row starts with the device or the way to split a model. Its log follows, and then its verdicts.
ROW = re.compile(r"\| *[\w.-]+\| *([^|\n]+)\| *(?:Dense|MoE)\|")
PASSED = re.compile(r"\bOK +\(\d")
MOST_SPLITS = 2
MAIN_FAMILIES = {
    *("llama", "qwen2", "qwen3", "gemma2", "gemma3", "phi3", "gpt2"),
    *("qwen3moe", "gpt-oss", "glm4moe", "deepseek2"),
    *("lfm2", "lfm2moe", "mamba", "mamba2", "granitehybrid", "qwen3next", "qwen35", "qwen35moe"),
}


class Result(NamedTuple):
    verdict: str
    output: str
    splits: int = 0
    on_cpu: frozenset = frozenset()


def architectures():
    """The program cannot list them, so this asks its library."""
    program = shutil.which(PROGRAM) or sys.exit(f"{PROGRAM} is not on the PATH")
    name_of = ctypes.CDLL(Path(program).with_name("libllama.so"))["_Z15llama_arch_name8llm_arch"]
    name_of.restype = ctypes.c_char_p
    names = (name_of(number).decode() for number in itertools.count())
    return list(itertools.takewhile(lambda name: "unknown" not in name, names))


def ops_on_cpu(log):
    """Of the graphs that were reserved. Those before them only ask what the device supports."""
    ops = set(re.findall(r'copying (\w+) ".*" to the CPU', log))
    for context in log.split("splits = ")[:-1]:
        reserved = context.rpartition("resolve_fused_ops:")[2]
        declined = re.findall(r'declined (\w+) ".*": (.*)', reserved)
        ops |= {op for op, why in declined if "CPU's memory" not in why and "of the CPU" not in why}
    return frozenset(ops)


def run(arguments, name):
    command = [PROGRAM, "--arch", name, "--seed", arguments.seed, "-v", 4]
    command += ["--backend", "QMAT"] * arguments.quick
    for _ in range(3):  # llama.cpp may exit before the end of its log is written
        with tempfile.TemporaryDirectory() as folder:  # its files have the same names in each run
            status, output = programs.run(
                command, TMPDIR=folder, OMP_THREAD_LIMIT=1, GGML_QMAT_EXPLAIN=1
            )
        if status or "Summary:" in output:
            break
    if not status and "no tests executed" in output:
        return Result("not tested by llama.cpp", output)
    _, *parts = ROW.split(output)
    log = "".join(
        text
        for device, text in zip(parts[::2], parts[1::2], strict=True)
        if arguments.device in device and "QMAT" in device
    )
    if status or not PASSED.search(log):
        return Result("failed", f"{programs.tail(output, 12)}\nexit status {status}")
    return Result("passed", output, programs.most_splits(log), ops_on_cpu(log))


def main():
    parser = programs.argument_parser(__doc__)
    parser.add_argument("--select", default=".*", help="a pattern for the whole name")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--quick", action="store_true", help="leave out the split by tensor")
    arguments = parser.parse_args()

    known = architectures()
    names = [name for name in known if re.fullmatch(arguments.select, name)]
    counts = Counter(passed=0, failed=0)
    divided = set()
    print("| architecture | splits | on the CPU |\n| --- | --- | --- |")
    with ThreadPoolExecutor(arguments.jobs) as pool:
        results = pool.map(lambda name: run(arguments, name), names)
        for name, result in zip(names, results, strict=True):
            counts[result.verdict] += 1
            if result.verdict == "failed":
                print(f"{name} failed on {arguments.device}:\n{result.output}\n", flush=True)
            elif result.verdict == "passed":
                ops = ", ".join(sorted(result.on_cpu))
                print(f"| {name} | {result.splits} | {ops} |", flush=True)
            if result.splits > MOST_SPLITS or result.on_cpu:
                divided.add(name)
    print(f"{PROGRAM}:", ", ".join(f"{count} {verdict}" for verdict, count in counts.items()))
    print(f"{counts['passed'] - len(divided)} of {counts['passed']} are wholly on the device")
    if divided & MAIN_FAMILIES:
        sys.exit(f"partly on the CPU: {', '.join(sorted(divided & MAIN_FAMILIES))}")
    if names == known and len(divided) > counts["passed"] / 10:
        sys.exit("over a tenth are partly on the CPU")
    sys.exit(counts["failed"] > 0 or counts["passed"] == 0)


if __name__ == "__main__":
    main()
