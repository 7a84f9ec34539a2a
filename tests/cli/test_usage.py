"""What all commands share: help, wrong usage, and where output goes."""

import contextlib
import os
import pty
import re
from pathlib import Path

from harness import cases, fakes, main, qmat, refused

COMMANDS = {name: name for name in ("info", "mul", "run", "check", "bench", "tune", "report")}
SHORT_CHECK = ("check", "--case", "decode", "--type", "q4_0")


@cases(COMMANDS)
def test_help_and_version(command):
    assert re.search(rf"^  {command} ", qmat("--help").stdout, re.MULTILINE)
    text = qmat(command, "--help").stdout
    assert text.startswith(f"Usage: qmat {command}") and "--plugin NAME" in text
    assert qmat("help", command).stdout == text
    assert qmat(command, "--version").stdout == qmat("--version").stdout


def test_help_as_a_word():
    assert qmat("help").stdout == qmat("help", "help").stdout == qmat("--help").stdout


def test_version():
    assert re.fullmatch(r"qmat \d+\.\d+\.\d+\n", qmat("--version").stdout)


WRONG = {
    "": "no command",
    "multiply": "'multiply' is not a command",
    "help multiply": "'multiply' is not a command",
    "run --csv --json": "does not go with",
    "bench --plugin ,cpu": "empty name",
    "--device cpu info": "command comes first",
    "info --csv": "info has no option --csv",
    "info -x": "info has no option -x",
    "info --device": "--device needs a value",
    "info extra": "does not expect 'extra'",
    "mul model.gguf": "needs MODEL.gguf TENSOR X.npy Y.npy",
    "run --precision high": "fast, default or exact, not 'high'",
    "run --precision fast,exact": "one value",
    "run --warmup nan": "--warmup takes seconds",
    "check --type q4": "the types are f32",
    "check --case absent": "no case is named 'absent'",
    "bench --n 0": "--n takes whole numbers",
    "bench --n 1,,2": "--n takes whole numbers",
    "bench --n 1-300": "at most 256 items",
    "bench --m 99999999999999999999": "--m takes whole numbers",
    "bench --k 96 --type q4_K": "multiple of 256 for q4_K",
    "bench --used 2": "--used needs --experts",
    "bench --experts 4 --used 5": "from 1 to 4",
    "bench --experts 4 --plain": "does not go with",
    "bench --plain --type q4_0": "--plain takes f32, f16 or bf16",
    "bench --batch 4 --weight-batch 3": "must divide",
    "check --op attn": "the ops are mul_mat",
    "check --op rope --type q4_K": "none of these cases runs on these types",
    "bench --heads 8": "need a node",
    "bench --op mul_mat --plain": "select mul_mat_plain",
    "bench --op rope --experts 4": "are for products",
    "bench --op rope --type q8_0": "rope takes f32, f16 or bf16",
    "bench --op attention --heads 6 --kv-heads 4": "--kv-heads must divide --heads",
    "bench --op attention --head-size 80 --type q4_0": "multiples of 32 for q4_0",
    "bench --op attention --mask upper": "causal, open or none",
    "bench --op attention --heads 4096 --kv 1000000": "at most 1073741824 rows",
    "tune --op attention": "only products are tuned",
    "tune --op mul_mat,mul_mat_id": "one value",
}


@cases({f"qmat {line}".strip(): (line, cause) for line, cause in WRONG.items()})
def test_wrong_usage(case):
    line, cause = case
    assert refused(*line.split(), status=2, saying=cause).stdout == ""


def test_unknown_device():
    refused("run", "--device", "abacus", saying="abacus")


def test_warnings_always_and_the_rest_when_verbose():
    plugins = fakes("generic", "other-vendor")
    assert qmat(*SHORT_CHECK, **plugins).stderr == ""
    assert "another vendor's" in qmat(*SHORT_CHECK, "--verbose", **plugins).stderr
    plugins = fakes("abi-too-new")
    assert qmat(*SHORT_CHECK, **plugins).stderr.startswith("qmat: warning: ")


def test_progress_on_a_terminal():
    ours, theirs = pty.openpty()
    done = qmat(*SHORT_CHECK, stderr=theirs)
    os.close(theirs)
    shown = b""
    with contextlib.suppress(OSError):  # how a terminal says that it has ended
        while part := os.read(ours, 4096):
            shown += part
    os.close(ours)
    assert b"1 of 1: decode q4_0" in shown and shown.endswith(b"\r\x1b[K")
    assert "\x1b" not in done.stdout


def test_output_that_cannot_be_written():
    Path("read-only").touch()
    with Path("read-only").open() as file:
        refused(*SHORT_CHECK, saying="cannot write to standard output", stdout=file)


main(globals())
