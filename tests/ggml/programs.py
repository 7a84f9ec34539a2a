"""What the tests of llama.cpp's programs share.

Each takes the programs from the PATH and the back end from GGML_BACKEND_PATH. Its DEVICE argument
is part of the name of the device that must serve, since llama.cpp runs on without a back end that
does not load, and its suites then pass.
"""

import argparse
import os
import re
import subprocess

CORES = len(os.sched_getaffinity(0))


def argument_parser(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("device", help="part of the name of the device that must serve")
    parser.add_argument("--jobs", type=int, default=CORES, help="processes at a time")
    return parser


def environment(**changes):
    """This process's, with changes. None removes a variable."""
    # ggml would attach gdb at an abort, which is slow and buries the message.
    merged = {**os.environ, "GGML_NO_BACKTRACE": 1, **changes}
    return {name: str(value) for name, value in merged.items() if value is not None}


def run(command, **changes):
    """The exit status, and both outputs in the order in which they were written."""
    done = subprocess.run(
        ["stdbuf", "--output=0", *map(str, command)],
        env=environment(**changes),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        check=False,
    )
    return done.returncode, re.sub(r"\x1b\[[0-9;]*m", "", done.stdout)


def tail(log, lines=25):
    return "\n".join(log.splitlines()[-lines:])


def uses_device(log, device):
    """Whether a verbose log says that the back end opened that device."""
    return any(device in name for name in re.findall(r"ggml-qmat: qmat \S+ on (.*)", log))


def most_splits(log):
    """Of the graphs reserved at load. Prompts and single tokens may have a count each."""
    counts = re.findall(r"(?:graph |, )splits = (\d+)(?: \(with bs=\d+\),| /)? ?(\d*)", log)
    return max((int(count) for pair in counts for count in pair if count), default=None)
