"""Runs ggml's test-backend-ops through the back end, and counts its cases for each op.

That program succeeds when a back end declines everything, and stops at a crash. This one goes on,
and fails if a case failed or crashed, if an op that the back end should take ran nothing, or if
it declined a product that qmat has.
"""

import csv
import itertools
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import programs

PRODUCTS = ["MUL_MAT", "MUL_MAT_ID"]
TAKEN = [
    *PRODUCTS,
    *("CPY", "CONT", "DUP", "GET_ROWS", "SET_ROWS", "ADD", "MUL", "SCALE"),
    *("SILU", "GELU", "GELU_ERF", "GELU_QUICK", "RELU", "SIGMOID", "TANH"),
    *("SWIGLU", "GEGLU", "GEGLU_ERF", "GEGLU_QUICK", "REGLU"),
    *("RMS_NORM", "NORM", "ROPE", "SOFT_MAX", "FLASH_ATTN_EXT"),
    *("SUB", "DIV", "ADD_ID", "SWIGLU_OAI", "CLAMP", "FILL", "REPEAT", "CONCAT", "PAD", "IM2COL"),
    *("SOFTPLUS", "EXP", "LOG", "SQRT", "ABS", "NEG", "STEP", "CEIL", "L2_NORM"),
    *("SUM_ROWS", "MEAN", "POOL_1D", "ARGSORT", "ARGMAX", "TOP_K", "TOPK_MOE"),
    *("SSM_CONV", "SSM_SCAN"),
]
# No product of f32 activations may be declined, except for a type or a count beyond qmat's.
REQUIRED = re.compile(r"MUL_MAT(_ID)?\(type_a=\w+,type_b=f32,(?!n_mats=2050,)")
COLUMNS = ["passed", "failed", "declined", "no reference", "left out"]
# The program builds the graphs of all ops, and ggml 0.12 aborts on 0.11's GATED_DELTA_NET.
OLD_GGML_OPTIONS = ["-p", r"^(?!type=\w+,head_count=)"]
CASE = re.compile(r"^(.*?)  ([A-Z0-9_]+\([^()]*\)): (.*)$", re.MULTILINE)
MOST_CASES_IN_A_PROCESS = 120
TIMED_OUT = 124


def op_of(case):
    return case.partition("(")[0]


def run(arguments, mode, *options, seconds=0, **changes):
    old = OLD_GGML_OPTIONS if arguments.old_ggml else []
    command = ["timeout", "--foreground", seconds, arguments.program, mode, "-b", "QMAT"]
    command += [*old, *options]
    # The threads of the reference spin, which starves other processes.
    status, output = programs.run(command, OMP_THREAD_LIMIT=1, **changes)
    device = re.search(r"Device description: (.*)", output)
    if status == TIMED_OUT and not device:
        return status, "", ""
    if not device or arguments.device not in device[1]:
        found = device[1] if device else "no QMAT device"
        sys.exit(f"{programs.tail(output)}\nexit status {status}, on {found}")
    return status, device[1], output


def list_cases(arguments):
    """In the program's order. Its support mode omits whole graphs, which are what tests fusion."""
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(
            ["cc", "-shared", "-fPIC", "-x", "c", "-", "-o", f"{folder}/decline.so"],
            input=b"_Bool ggml_backend_supports_op(void *backend, void *op) { return 0; }",
            check=True,
        )
        preload = f"{folder}/decline.so {programs.environment().get('LD_PRELOAD', '')}"
        _, _, output = run(arguments, "test", LD_PRELOAD=preload)
    return list(dict.fromkeys(case for _, case, _ in CASE.findall(output)))


def verdicts(output):
    """Each case with its column, and with what the program printed about it."""
    for before, case, verdict in CASE.findall(output):
        if verdict.startswith("not supported"):
            yield case, ("declined" if "QMAT" in verdict else "no reference", "")
        else:
            yield case, ("passed" if verdict == "OK" else "failed", before)


def run_shard(arguments, cases, deadline):
    """A crash is charged to the first case without a verdict, and the rest get a new process."""
    results = {}
    while cases and (seconds := deadline - time.monotonic()) > 0:
        status, _, output = run(arguments, "test", "-o", ",".join(cases), seconds=seconds)
        for case, result in verdicts(output):
            if results.get(case, ("",))[0] != "failed":  # some names occur twice
                results[case] = result
        if status == TIMED_OUT:
            break
        missing = [case for case in cases if case not in results]
        if missing or status not in (0, 1):
            culprit = missing[0] if missing else cases[-1]
            results[culprit] = ("failed", f"exit status {status}\n{programs.tail(output, 8)}")
        cases = missing[1:]
    return results


def size_of(case):
    return max(map(int, re.findall(r"[=\[,](\d+)(?=[\],)])", case)), default=0)


def choose(arguments, cases):
    """The cases to run, by op."""
    chosen = defaultdict(list)
    for case in cases:
        chosen[op_of(case)].append(case)
    for op, every in chosen.items():
        limit = max(arguments.largest, min(map(size_of, every)))  # no op is left without a case
        found = [case for case in every if size_of(case) <= limit]
        count = min(arguments.sample, len(found))
        chosen[op] = [found[index * len(found) // count] for index in range(count)]
    return chosen


def make_shards(chosen, order, jobs):
    """Cases of the same types go together, as they need the same kernels compiled. The ops take
    turns, so that a time limit cuts short only those with the most cases."""
    total = sum(map(len, chosen.values()))
    size = min(MOST_CASES_IN_A_PROCESS, 1 + total // (2 * jobs))
    runs = []
    for cases in chosen.values():
        cases = sorted(cases, key=lambda case: re.findall(r"type\w*=(\w+)", case))
        runs.append([cases[first : first + size] for first in range(0, len(cases), size)])
    shards = [[]]
    for part in filter(None, itertools.chain(*itertools.zip_longest(*runs))):
        if len(shards[-1]) + len(part) > size:
            shards.append([])
        shards[-1] += part
    return [sorted(shard, key=order.get) for shard in shards]


def report(cases, results, path):
    """Prints a table, and returns the counts by op."""
    counts = defaultdict(Counter)
    for case in cases:
        counts[op_of(case)][results.get(case, ("left out",))[0]] += 1
    rows = {op: n for op, n in sorted(counts.items()) if op in TAKEN or n["passed"] or n["failed"]}
    others = [n for op, n in counts.items() if op not in rows]
    rows[f"{len(others)} other ops"] = sum(others, Counter())
    rows["all"] = sum(counts.values(), Counter())
    table = [["op", *COLUMNS]]
    table += [[op, *(str(count[column]) for column in COLUMNS)] for op, count in rows.items()]
    for row in (table[0], ["---"] * len(table[0]), *table[1:]):
        print(f"| {' | '.join(row)} |")
    if path:
        with path.open("w", newline="") as file:
            csv.writer(file, lineterminator="\n").writerows(table)
    return counts


def parse_arguments():
    parser = programs.argument_parser(__doc__)
    parser.add_argument("--program", default="test-backend-ops")
    parser.add_argument("--old-ggml", action="store_true", help="it is 0.11's, linked to 0.12")
    parser.add_argument("--products-only", action="store_true", help="the device has no nodes")
    parser.add_argument("--select", default="", help="only the cases that match this pattern")
    parser.add_argument("--sample", type=int, default=sys.maxsize, help="cases of an op, at most")
    parser.add_argument("--largest", type=int, default=sys.maxsize, help="a limit on dimensions")
    parser.add_argument("--seconds", type=float, default=1e9, help="leave out what takes longer")
    parser.add_argument("--declined", action="store_true", help="list them, for the ops it takes")
    parser.add_argument("--csv", type=Path, metavar="FILE", help="write the counts there too")
    return parser.parse_args()


def main():
    arguments = parse_arguments()
    deadline = time.monotonic() + arguments.seconds
    cases = [case for case in list_cases(arguments) if re.search(arguments.select, case)]
    if not cases:
        sys.exit(f"no case matches {arguments.select}")
    _, device, support = run(arguments, "support")
    results = {
        case: ("declined", "")
        for _, case, verdict in CASE.findall(support)
        if verdict.startswith("NOT SUPPORTED")
    }
    chosen = choose(arguments, [case for case in cases if case not in results])
    shards = make_shards(chosen, {case: at for at, case in enumerate(cases)}, arguments.jobs)
    with ThreadPoolExecutor(arguments.jobs) as pool:
        for found in pool.map(lambda shard: run_shard(arguments, shard, deadline), shards):
            results.update(found)

    wanted = PRODUCTS if arguments.products_only else TAKEN
    for case in itertools.chain(*shards):
        if case not in results:
            print(f"out of time: {case}")
    for case in cases:
        if REQUIRED.match(case) and results.get(case) == ("declined", ""):
            results[case] = ("failed", "was declined")
        column, details = results.get(case, ("", ""))
        listed = column == "declined" and arguments.declined and op_of(case) in wanted
        if column == "failed" or listed:
            print(f"{column}: {case} {details}")
    print(f"test-backend-ops on {device}")
    counts = report(cases, results, arguments.csv)
    failed = sum(count["failed"] for count in counts.values())
    idle = [
        op for op in wanted if (op in counts or not arguments.select) and not counts[op]["passed"]
    ]
    if failed or idle:
        sys.exit(f"{failed} failed. Ops that passed nothing: {' '.join(idle) or 'none'}")


if __name__ == "__main__":
    main()
