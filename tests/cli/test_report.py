"""qmat report."""

import getpass
import re
import socket
from pathlib import Path

from harness import cases, fakes, main, qmat, refused

SHORT = ("--type", "q8_0", "--warmup", 0)
OUTCOME = re.compile(r"^== (.*): (.*), after \d+ s$", re.MULTILINE)


def report(*options, **more):
    qmat("report", *SHORT, *options, **more)
    return Path("qmat-report.txt").read_text()


def outcomes(text):
    return [outcome for _, outcome in OUTCOME.findall(text)]


def test_it_has_the_device_the_checks_and_speeds():
    text = report("--settings", "cpu.threads=1")
    assert outcomes(text) == ["done"] * 5
    assert "--settings cpu.threads=1\n" in text and "Device cpu:0 (default)" in text
    assert "driver none" in text and "<path>" in text and " GB/s " in text
    for test in ("values/random q8_0", "attention/head-128 f16", "fused_mul_mat/qkv q8_0"):
        assert re.search(rf"^ok \d+ - {test} \(cpu\)$", text, re.MULTILINE), test
    for op in ("mul_mat", "attention"):
        assert re.search(rf"^{op} +cpu +default( +\S+){{4}} +\d+\.\d+ ", text, re.MULTILINE), op


def plant_secrets(options, top):
    """Gives qmat a reason to name each of its folders. Every secret has "zz" in it."""
    plugins = top / "zzplugins, and zzmore"
    top.mkdir()
    Path("fakes").rename(plugins)
    (plugins / "ZZalice-build.so").write_text("not a library")
    (top / "zzcache").write_text("not a folder")
    missing = Path.cwd() / "zzabsent folder"
    options["env"] = {
        "USER": "zzalice",
        "LOGNAME": "zzbob",
        "HOME": str(Path.cwd() / "zzhome"),
        "QMAT_PLUGIN_PATH": f"{plugins.absolute()}:{missing}:zzrelative",
        "QMAT_CACHE_DIR": str(top / "zzcache"),
        "QMAT_TUNING_DIR": str(top / "zztuning"),
    }
    return options


FOLDERS = {
    "absolute": lambda: Path.cwd() / "zzJäne zzDoe",
    "relative": lambda: Path("zzmy zzfiles"),
}


@cases(FOLDERS)
def test_it_holds_no_paths_or_names(top):
    options = plant_secrets(fakes("miscomputes", "tells-paths", "no-driver"), top())
    shown = qmat("info", "--json", "--verbose", **options)
    tuning = Path(re.search(r'"path":\s*"(.*zztuning.*)"', shown.stdout)[1])
    tuning.parent.mkdir()
    tuning.write_text("damaged\n")
    shown = qmat("check", "--verbose", "--case", "decode", "--type", "q8_0", status=1, **options)
    shown = shown.stdout + shown.stderr
    for secret in ("ZZalice", "zzbob", "zzabsent", "zzrelative", "zzcache", "zztuning", "zzdriver"):
        assert secret in shown, f"{secret} was not planted:\n{shown}"

    text = report("--verbose", status=1, **options)
    assert "zz" not in text.lower() and str(Path.cwd().parent) + "/" not in text, text
    for name in (getpass.getuser(), socket.gethostname()):
        assert not re.search(rf"\b{re.escape(name)}\b", text), name
    assert "<name>-build" in text and "<path>: file too short" in text, text
    assert "not ok 1 - values/random q8_0" in text and "failed its known-answer check" in text


def test_it_outlives_a_crash_and_a_hang():
    text = report(status=1, **fakes("crashes"))
    assert outcomes(text)[:2] == ["done", "crashed (Killed)"] and len(outcomes(text)) == 5
    text = report("--time-limit", 1, "--plugin", "hangs", status=1, **fakes("hangs"))
    assert outcomes(text)[1] == "stopped at the time limit"


def test_it_is_written_with_no_plugins():
    assert outcomes(report(status=1, **fakes())) == ["failed"] * 5


def test_it_replaces_only_a_report():
    Path("model.gguf").write_text("GGUF")
    refused("report", "model.gguf", saying="is not a report")
    assert Path("model.gguf").read_text() == "GGUF"
    refused("report", "absent/report.txt", saying="cannot write absent/report.txt")
    refused("report", "/dev/full", saying="cannot write /dev/full")
    refused("report", "--type", "q4", saying="not a weight type", status=2)
    assert not Path("qmat-report.txt").exists()


main(globals())
