"""Runs the qmat command on the cpu plugin, and a module's test_ functions as TAP."""

import contextlib
import json
import os
import re
import resource
import shutil
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path

import numpy as np


def qmat(*arguments, status=0, plugin="cpu", **options):
    """The finished process, after checking its exit status."""
    environment = {**os.environ, "QMAT_PLUGIN": plugin, **options.pop("env", {})}
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
    done = subprocess.run(
        ["qmat", *map(str, arguments)], env=environment, encoding="utf-8", check=False, **streams
    )
    assert done.returncode == status, (
        f"qmat {arguments} exited with {done.returncode}, not {status}\n{done.stdout}{done.stderr}"
    )
    return done


def refused(*arguments, saying, status=1, **options):
    """Checks that the command fails with a message that holds each of some phrases."""
    done = qmat(*arguments, status=status, **options)
    for phrase in [saying] if isinstance(saying, str) else saying:
        assert phrase in done.stderr, f"{phrase!r} is not in {done.stderr!r}"
    return done


def multiply(model, tensor, x, *options):
    np.save("x.npy", x)
    qmat("mul", model, tensor, "x.npy", "y.npy", *options)
    return np.load("y.npy")


ORIGIN = ["device", "device_name", "driver", "version"]


def origin():
    """What those last columns of run and bench hold for the cpu plugin."""
    report = json.loads(qmat("info", "--json").stdout)
    (device,) = (device for device in report["devices"] if device["id"] == "cpu:0")
    return [device["id"], device["name"], device["driver"], report["version"]]


def built(path):
    return Path(os.environ["top_builddir"], path)  # noqa: SIM112


def within_memory(mebibytes):
    """Options for qmat(). Mapped files do not count. A sanitizer cannot start under a limit."""

    def limit():
        resource.setrlimit(resource.RLIMIT_DATA, (mebibytes << 20, mebibytes << 20))

    sanitized = re.search("^CFLAGS = .*-fsanitize", built("Makefile").read_text(), re.MULTILINE)
    return {} if sanitized else {"preexec_fn": limit}


def only_plugins_in(folder):
    """Options for qmat()."""
    return {"plugin": "", "env": {"QMAT_PLUGIN_PATH": str(folder.absolute())}}


def only_plugin(name):
    """Options for qmat() under which this plugin of tests/cli is the only one."""
    folder = Path(name)
    folder.mkdir(exist_ok=True)
    shutil.copy(built(f"tests/cli/.libs/{name}.so"), folder)
    return only_plugins_in(folder)


def fakes(*names):
    """Options for qmat() under which these plugins of tests/fakes are the only ones."""
    folder = Path("fakes")
    folder.mkdir(exist_ok=True)
    for name in names:
        shutil.copy(built("tests/fakes/.libs/fake.so"), folder / f"{name}.so")
    return only_plugins_in(folder)


def unchecked_fakes(*names):
    """The same with no known answers, so that it is the command that finds a flaw."""
    options = fakes(*names)
    options["env"]["QMAT_SETTINGS"] = "core.known_answers=0"
    return options


def cases(table):
    """Makes a test run once for each name and value of a dictionary."""

    def mark(test):
        test.cases = table
        return test

    return mark


def collect(namespace):
    for name, test in namespace.items():
        if not name.startswith("test_"):
            continue
        title = name.removeprefix("test_").replace("_", " ")
        if hasattr(test, "cases"):
            yield from ((f"{title}: {case}", test, [value]) for case, value in test.cases.items())
        else:
            yield title, test, []


@contextlib.contextmanager
def empty_folder():
    before = Path.cwd()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        try:
            yield
        finally:
            os.chdir(before)


def main(namespace):
    """Runs each test in an empty folder of its own."""
    tests = list(collect(namespace))
    print(f"1..{len(tests)}")
    failed = False
    for number, (title, test, arguments) in enumerate(tests, 1):
        try:
            with empty_folder():
                test(*arguments)
            print(f"ok {number} - {title}", flush=True)
        except Exception:
            failed = True
            print(f"not ok {number} - {title}")
            print("".join(f"# {line}\n" for line in traceback.format_exc().splitlines()), end="")
    sys.exit(failed)
