"""The qmat command on the plugin in clocked.c, with its tuning files in ./tuning."""

import csv
import functools
import json
import os
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "cli"))

import harness
from harness import cases, main

__all__ = ["BEST", "SHAPE", "cases", "main"]

# The user's own files stay out of reach, whatever a test leaves unset.
for variable in ("QMAT_TUNING_DIR", "XDG_CONFIG_HOME", "HOME"):
    os.environ.pop(variable, None)

SHAPE = ("--m", 64, "--k", 512)
BEST = "clocked.kernel=1 clocked.own=16 clocked.tile=16"


def environment(**variables):
    """A variable that is None is unset."""
    merged = {
        "QMAT_PLUGIN_PATH": str(harness.built("tests/tuning/.libs")),
        "QMAT_TUNING_DIR": "tuning",
        "QMAT_CACHE_DIR": "",
        "QMAT_SETTINGS": "cpu.threads=1",
        **variables,
    }
    return {name: value for name, value in merged.items() if value is not None}


def qmat(*arguments, env=None, **options):
    return harness.qmat(*arguments, plugin="clocked", env=environment(**env or {}), **options)


def tune(*arguments, **options):
    """On two shapes. Later arguments take the place of these."""
    return qmat(
        "tune", "--type", "q4_0", "--n", 1, "--m", "64,32", "--k", 512, *arguments, **options
    )


def bench(*arguments, **options):
    return qmat(
        "bench", "--csv", "--warmup", 0, "--type", "q4_0", "--n", 1, *SHAPE, *arguments, **options
    )


def times(*arguments, **options):
    """In percent of the default time, by a new process."""
    rows = csv.DictReader(bench(*arguments, **options).stdout.splitlines())
    return [round(float(row["us"]) / 1000) for row in rows]


def report(**options):
    return json.loads(qmat("info", "--json", **options).stdout)["devices"][0]["tuning"]


def tuning_file(env=None):
    return Path(report(env=env)["path"]) if env else usual_file()


@functools.cache
def usual_file():
    return Path(report()["path"])


def entries():
    """Without their notes."""
    lines = tuning_file().read_text().splitlines()
    return [line.split("#")[0].strip() for line in lines if line.startswith("tuned ")]


def text_with(*lines):
    return "\n".join(["qmat-tuning 1", "device Clock", "driver 1.0", *lines, "end", ""])


def write(content):
    path = tuning_file()
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path
