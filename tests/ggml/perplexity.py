"""Fails unless models' perplexity through the back end is within 0.1% of the CPU's.

Beside each MODEL.gguf must be MODEL-F32.gguf, as hosts/ggml/small_model.py --decoded writes it.
The CPU runs that, with an f32 cache and no flash attention: otherwise it would round activations
to 8 bits and sum attention in f16, and be further from the truth than what it judges.
"""

import re
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import programs

TOLERANCE = 1e-3
WAYS = {"prompts": [], "token by token": ["--ubatch-size", 1]}


def perplexity(arguments, model, options, **changes):
    """With the log."""
    command = ["llama-perplexity", "--model", model, "--file", arguments.text, "--no-warmup"]
    command += ["--ctx-size", arguments.context, "--batch-size", arguments.context]
    command += ["--chunks", arguments.chunks, "--verbosity", 4, *options]
    for _ in range(3):  # llama.cpp may exit before the end of its log is written
        status, log = programs.run(command, **changes)
        if found := re.search(r"Final estimate: PPL = ([0-9.]+)", log):
            return float(found[1]), log
        if status:
            break
    sys.exit(f"{programs.tail(log)}\n{model.name}: no perplexity, and exit status {status}")


def on_cpu(arguments, model):
    threads = max(1, (arguments.jobs - len(WAYS) * len(arguments.models)) // len(arguments.models))
    options = ["--device", "none", "-fa", "off", "-ctk", "f32", "-ctv", "f32", "-t", threads]
    decoded = model.with_stem(f"{model.stem}-F32")
    return perplexity(arguments, decoded, options, GGML_BACKEND_PATH=None)[0]


def through_qmat(arguments, model, way):
    value, log = perplexity(arguments, model, ["--device", "QMAT", "-t", 1, *WAYS[way]])
    splits = programs.most_splits(log)
    if not programs.uses_device(log, arguments.device) or splits != 2:
        sys.exit(f"{model.name} did not run wholly on {arguments.device}: {splits} graph splits")
    return value


def main():
    parser = programs.argument_parser(__doc__)
    parser.add_argument("models", nargs="+", type=Path, metavar="model")
    parser.add_argument("--text", default="/usr/share/common-licenses/GPL-3")
    parser.add_argument("--context", type=int, default=2048, help="tokens in a prompt")
    parser.add_argument("--chunks", type=int, default=3, help="prompts")
    arguments = parser.parse_args()

    with ThreadPoolExecutor(arguments.jobs) as pool:
        references = {model: pool.submit(on_cpu, arguments, model) for model in arguments.models}
        results = {
            (model, way): pool.submit(through_qmat, arguments, model, way)
            for model in arguments.models
            for way in WAYS
        }
    print("| model | run as | CPU, decoded weights | qmat | difference |\n|" + " --- |" * 5)
    changes = []
    for (model, way), result in results.items():
        expected, got = references[model].result(), result.result()
        changes.append(got / expected - 1)
        print(f"| {model.stem} | {way} | {expected} | {got} | {changes[-1]:+.3%} |")
    if not all(abs(change) <= TOLERANCE for change in changes):
        sys.exit(f"That is not within {TOLERANCE:.1%}.")


if __name__ == "__main__":
    main()
