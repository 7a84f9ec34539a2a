"""Runs ggml's test-backend-ops on MUL_MAT and MUL_MAT_ID through the adapter, and judges it.

That program succeeds when a back end does not load, or declines every case. This one fails unless
the expected device ran every product with f32 activations, and says why the others were declined.
Cases that fuse a product with other ops are left out. GGML_BACKEND_PATH must name the adapter.
"""

import argparse
import os
import re
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

OPS = "MUL_MAT,MUL_MAT_ID"
# It builds the graphs of all ops, and ggml 0.12 aborts on 0.11's GATED_DELTA_NET. A pattern that
# kept only the products would cost it seconds, since it erases the other cases one by one.
OPTIONS = ["-b", "QMAT", "-p", r"^(?!type=\w+,head_count=)"]
CASE = re.compile(r"^  (MUL_MAT(?:_ID)?\(.*\)): ", re.MULTILINE)
DECLINED = re.compile(r'^ggml-qmat: declined \w+ ".*": (.*)$', re.MULTILINE)
MOST_CASES_IN_A_PROCESS = 500  # their names must fit in one argument


def run(arguments, mode, ops):
    """Standard output and standard error, in the order in which they were written."""
    done = subprocess.run(
        ["stdbuf", "--output=0", arguments.program, mode, *OPTIONS, "-o", ops],
        # The threads of the reference spin, which starves other processes.
        env={**os.environ, "GGML_QMAT_EXPLAIN": "1", "OMP_THREAD_LIMIT": "1"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        check=False,
    )
    output = re.sub(r"\x1b\[[0-9;]*m", "", done.stdout)
    device = re.search(r"Device description: (.*)", output)
    if done.returncode or not device or arguments.device not in device[1]:
        lines = [line for line in output.splitlines() if not line.endswith(": OK")]
        found = device[1] if device else "no QMAT device"
        sys.exit("\n".join([*lines[-40:], f"exit status {done.returncode}, on {found}"]))
    return device[1], output


def verdicts(output):
    """Each case with "OK", or with why it did not run. A refusal is logged before its case."""
    reason = None
    for line in output.splitlines():
        if declined := DECLINED.match(line):
            reason = declined[1]
        elif case := CASE.match(line):
            verdict = line[case.end() :]
            if verdict.startswith("not supported"):
                verdict = reason or "ggml's CPU back end, the reference, lacks it"
            yield case[1], verdict
            reason = None


def report(results):
    for op in OPS.split(","):
        counts = Counter(verdict for case, verdict in results.items() if case.startswith(f"{op}("))
        passed = counts.pop("OK", 0)
        print(f"{op}: {passed} passed, {counts.total()} declined")
        for reason, count in counts.most_common():
            print(f"  {count}: {reason}")
    passed_cases = " ".join(case for case, verdict in results.items() if verdict == "OK")
    types = sorted(set(re.findall(r"type_a=(\w+)", passed_cases)))
    print(f"{len(types)} weight types: {' '.join(types)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", help="test-backend-ops")
    parser.add_argument("device", help="part of the name of the device that must serve")
    parser.add_argument("--select", default="", help="only the cases that match this pattern")
    parser.add_argument("--jobs", type=int, default=1, help="processes at a time")
    arguments = parser.parse_args()

    device, listing = run(arguments, "support", OPS)
    # Neighbours in this order share a type, and so the kernels that a process must compile.
    cases = sorted(
        {case for case in CASE.findall(listing) if re.search(arguments.select, case)},
        key=lambda case: case.partition("(")[2],
    )
    if not cases:
        sys.exit(f"no case matches {arguments.select}")
    step = min(MOST_CASES_IN_A_PROCESS, 1 + len(cases) // (2 * arguments.jobs - 1))
    shares = [",".join(cases[first : first + step]) for first in range(0, len(cases), step)]
    with ThreadPoolExecutor(arguments.jobs) as pool:
        outputs = pool.map(lambda share: run(arguments, "test", share)[1], shares)
        results = dict(verdicts("".join(outputs)))

    print(f"test-backend-ops on {device}")
    report(results)
    missed = [
        f"{case}: {results.get(case, 'no verdict')}"
        for case in cases
        if case not in results or ("type_b=f32" in case and results[case] != "OK")
    ]
    if missed:
        sys.exit("\n".join(["These should have passed:", *missed]))


if __name__ == "__main__":
    main()
