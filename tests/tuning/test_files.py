"""Tuning files: where they lie, and what happens to them and with them."""

import ctypes
import os
import resource
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from clocked import (
    BEST,
    bench,
    cases,
    entries,
    main,
    qmat,
    report,
    text_with,
    times,
    tune,
    tuning_file,
    write,
)

ENTRY = f"tuned clocked mul_mat q4_0 default 1 {BEST}"
GOOD = text_with(ENTRY)
LIMIT = 4 << 20
NO_FOLDER = {"QMAT_TUNING_DIR": None, "XDG_CONFIG_HOME": None, "HOME": None}

# As the first release wrote it. It must open in every later one: never change it.
VERSION_1 = """\
qmat-tuning 1
device Clock
driver 1.0
#     plugin op type precision n settings
tuned clocked mul_mat q4_0 default 1 clocked.unroll=4  # 100000.00 us to 90000.00 us, qmat 0.1.0
tuned clocked mul_mat q4_0 default 3-4 clocked.kernel=1 clocked.own=16 clocked.tile=16
tuned clocked mul_mat q4_0 fast 129- clocked.kernel=1
tuned clocked mul_mat_id q4_K default 1 clocked.kernel=1
tuned clocked mul_mat_plain f16 default 1 clocked.kernel=1
end
"""


def test_version_1_opens():
    assert write(VERSION_1).name == "clocked-Clock-94341f27-1283980b.txt"
    assert times("--n", "1,2,3,4,5") == [90, 100, 40, 40, 100]
    assert times("--n", "128,129", "--precision", "fast") == [100, 80]
    assert times("--type", "q4_K", "--experts", 2) == times("--type", "f16", "--plain") == [80]


@cases(
    {
        "CRLF": GOOD.replace("\n", "\r\n"),
        "a byte order mark": "\ufeff" + GOOD,
        "no last newline": GOOD.rstrip(),
        "tabs and blank lines": "\n" + text_with("", "\t" + ENTRY.replace(" ", " \t") + " ", ""),
        "commas": GOOD.replace(BEST, BEST.replace(" ", ",")),
        "capitals": GOOD.upper(),
        "blanks around separators": GOOD.replace(
            f"1 {BEST}", "1 - 1 " + BEST.replace(" ", " , ").replace("=", " = ")
        ),
        "an open range with blanks": GOOD.replace("default 1", "default 1 -"),
        "comments": "# mine\n" + text_with("# réglé à la main", ENTRY + " # fast") + "# done",
        "a comment that is not UTF-8": text_with("# réglé", ENTRY).encode("latin-1"),
        "an overlap, where the last counts": text_with(
            "tuned clocked mul_mat q4_0 default 1- clocked.unroll=4", ENTRY
        ),
        "the largest size": GOOD + "#" * (LIMIT - len(GOOD) - 1000),
    }
)
def test_a_file_as_an_editor_saves_it_is_used_and_amended(content):
    write(content)
    assert "ignor" not in tune("--type", "q4_1").stderr
    assert times("--type", "q4_0,q4_1") == [40, 40]


def test_tuning_keeps_every_other_line():
    foreign = [
        "# a remark",
        "tuned elsewhere mul_mat q4_0 default 1 elsewhere.tile=7",
        "tuned clocked rope q4_0 default 1 clocked.kernel=1",
        "tuned clocked mul_mat q9_9 default 1 clocked.kernel=1",
        "tuned clocked mul_mat q4_0 sloppy 1 clocked.kernel=1",
        "tuned clocked mul_mat q4_0 exact 1 clocked.kernel=1",
        "tuned clocked mul_mat q5_0 default 1 clocked.kernel=1 # mine",
    ]
    path = write(text_with(*foreign))
    causes = ['plugin named "elsewhere"', 'op named "rope"', 'type named "q9_9"']
    causes += ['precision named "sloppy"', 'precision named "exact"']
    for line, (warning, cause) in enumerate(zip(bench().stderr.splitlines(), causes, strict=True)):
        assert f"warning: ignoring line {line + 5} of {path}" in warning and cause in warning
    assert times("--precision", "default,exact") == [100, 100]
    tune()
    assert path.read_text().splitlines()[3:-2] == foreign
    assert times("--type", "q4_0,q5_0") == [40, 80]


def test_many_skipped_entries_are_counted():
    write(text_with(*[ENTRY.replace("q4_0", "q9_9")] * 500, ENTRY))
    warnings = bench().stderr.splitlines()
    assert len(warnings) == 11 and "ignoring 500 lines" in warnings[-1]
    assert times() == [40]


def test_an_entry_in_capitals_is_replaced_like_any_other():
    write(text_with("tuned CLOCKED MUL_MAT Q4_0 DEFAULT 1 CLOCKED.UNROLL = 4"))
    tune()
    assert entries() == [ENTRY]


DAMAGE = {
    "empty": ("", "cut short"),
    "cut within a number": (GOOD[: GOOD.index("6\nend")], "cut short"),
    "zeros after a crash": (GOOD[:-9] + "\0" * 9, "damaged|zero byte"),
    "zeros at the end": (GOOD + "\0", "zero byte"),
    "UTF-16": (GOOD.encode("utf-16"), "UTF-16"),
    "CR alone": (GOOD.replace("\n", "\r"), "its lines end in CR alone"),
    "another kind of file": ("<!DOCTYPE html>", 'line 1 is damaged: it must be "qmat-tuning"'),
    "no driver": (GOOD.replace("driver 1.0\n", ""), "line 3 is damaged"),
    "a merge conflict": (text_with("<<<<<<< HEAD", ENTRY), "line 4 is damaged"),
    "a missing field": (GOOD.replace("default ", ""), "line 4 is damaged: its fifth field"),
    "a backward range": (GOOD.replace("default 1", "default 4-2"), "range of n"),
    "a huge n": (GOOD.replace("default 1", "default 1-4294967296"), "range of n"),
    "a word for a number": (GOOD.replace("=16", "=big"), "name=number"),
    "two files in one": (GOOD + GOOD, 'line 6 is damaged: it comes after "end"'),
    "over the limit": (GOOD + "#" * LIMIT, "over the limit of 4 MiB"),
    "another device's": (GOOD.replace("Clock", "Watch"), "stale: it was made on Watch"),
    "another driver's": (GOOD.replace("1.0", "0.9"), "with driver 0.9"),
}


@cases(DAMAGE)
def test_a_bad_file_is_ignored_with_a_warning(case):
    content, causes = case
    path = write(content)
    done = bench()
    assert f"warning: ignoring the tuning file {path}" in done.stderr
    assert any(cause in done.stderr for cause in causes.split("|")), done.stderr
    assert ",100000.00," in done.stdout


@cases(
    {name: DAMAGE[name][0] for name in ("a merge conflict", "over the limit", "another device's")}
)
def test_a_bad_file_is_kept_when_it_is_replaced(content):
    path = write(content)
    before = path.read_bytes()
    assert "not tuned: ignoring" in qmat("info").stdout
    earlier = Path(f"{path}.ignored-1")
    earlier.write_text("kept before")
    assert f"is now {path}.ignored-2" in tune().stderr
    assert Path(f"{path}.ignored-2").read_bytes() == before
    assert earlier.read_text() == "kept before"
    assert entries() == [ENTRY]


def test_a_huge_file_is_refused_without_being_read():
    os.truncate(write(GOOD), 1 << 36)
    assert "over the limit of 4 MiB" in report()["problem"]


@cases({"a folder": os.mkdir, "a pipe": os.mkfifo})
def test_something_else_in_the_files_place_is_left_alone(make):
    Path("tuning").mkdir()
    make(tuning_file())
    assert "not a regular file" in bench().stderr
    assert "not a regular file" in tune(status=1).stderr
    assert not tuning_file().is_file()


@cases(
    {
        "unknown": "clocked.gone=1",
        "out of range": "clocked.tile=65",
        "over 64 bits": "clocked.tile=99999999999999999999",
        "at open": "cpu.threads=1",
    }
)
def test_a_stale_entry_costs_only_itself(settings):
    write(text_with(f"tuned clocked mul_mat q4_1 default 1 clocked.kernel=1 {settings}", ENTRY))
    assert "warning: ignoring line 4 of" in bench().stderr
    assert times("--type", "q4_0,q4_1") == [40, 100]
    tune("--type", "q4_1")
    assert not bench().stderr


def test_a_newer_version_is_neither_used_nor_overwritten():
    newer = "qmat-tuning 2\n\0anything at all" + "#" * LIMIT
    path = write(newer)
    assert "its format is version 2" in bench().stderr
    done = tune(status=1)
    assert f"cannot save {path}: its format is version 2" in done.stderr
    assert not done.stdout, "it searched first"
    assert path.read_text() == newer


def test_each_driver_and_device_has_a_file_of_its_own():
    updated = {"CLOCKED_DRIVER": "2.0"}
    tune()
    assert f"{tuning_file()}: it is stale: it was made with another" in bench(env=updated).stderr
    assert times(env=updated) == [100]
    assert not bench(env={"CLOCKED_NAME": "Clock 2"}).stderr
    tune("--type", "q4_1", env=updated)
    assert not bench(env=updated).stderr
    assert times("--type", "q4_0,q4_1", env=updated) == [100, 40]
    assert times("--type", "q4_0,q4_1") == [40, 100]


def test_a_devices_name_stays_text():
    odd = {"CLOCKED_NAME": " ../é #1\nend\x1b[2J " + "x" * 300, "CLOCKED_DRIVER": ""}
    tune(env=odd)
    assert tuning_file(env=odd).parent == Path("tuning")
    assert times(env=odd) == [40]


@cases(
    {
        "the variable": ({"QMAT_TUNING_DIR": "a b/é", "XDG_CONFIG_HOME": "no"}, "a b/é"),
        "XDG_CONFIG_HOME": ({"XDG_CONFIG_HOME": "config", "HOME": "no"}, "config/qmat"),
        "the home": ({"HOME": "."}, ".config/qmat"),
    }
)
def test_the_folder(case):
    variables, folder = case
    env = NO_FOLDER | {name: str(Path(value).absolute()) for name, value in variables.items()}
    assert not bench(env=env).stderr
    assert not any(Path().iterdir()), "reading made something"
    tune(env=env)
    assert tuning_file(env=env).parent == Path(folder).absolute()
    assert times(env=env) == [40]


@cases(
    {
        "no home": NO_FOLDER,
        "a home that does not exist": NO_FOLDER | {"HOME": "absent"},
        "switched off": {"QMAT_TUNING_DIR": ""},
    }
)
def test_without_a_folder_only_tuning_fails(env):
    assert not bench(env=env).stderr
    assert report(env=env)["path"] is None
    assert "name one in QMAT_TUNING_DIR" in tune(env=env, status=1).stderr
    assert not any(Path().iterdir())


def heed_permissions():
    """Root is held to them too once it gives up CAP_DAC_OVERRIDE."""
    capbset_drop, dac_override = 24, 1
    ctypes.CDLL(None).prctl(capbset_drop, dac_override, 0, 0, 0)


@cases({"never tuned": False, "tuned before": True})
def test_a_read_only_folder_is_read_and_tuning_says_so_at_once(tuned):
    Path("tuning").mkdir()
    if tuned:
        tune()
    Path("tuning").chmod(0o555)
    assert times(preexec_fn=heed_permissions) == [40 if tuned else 100]
    done = tune("--type", "q4_1", preexec_fn=heed_permissions, status=1)
    assert "its folder cannot be written: Permission denied" in done.stderr
    assert not done.stdout, "it searched first"


def limit_files_to(size, on_excess):
    def limit():
        signal.signal(signal.SIGXFSZ, on_excess)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))

    return limit


@cases({"killed": (signal.SIG_DFL, -signal.SIGXFSZ), "out of space": (signal.SIG_IGN, 1)})
def test_a_writer_that_stops_in_mid_write_leaves_the_old_file(case):
    on_excess, status = case
    path = write(GOOD)
    tune("--type", "q4_1", preexec_fn=limit_files_to(len(GOOD) + 20, on_excess), status=status)
    assert path.read_text() == GOOD
    tune("--type", "q4_1")
    assert times("--type", "q4_0,q4_1") == [40, 40]
    assert {file.name for file in path.parent.iterdir()} == {path.name, ".lock"}


def test_writers_at_once_lose_nothing():
    types = ["q4_0", "q4_1", "q5_0", "q5_1"]
    with ThreadPoolExecutor(len(types)) as pool:
        runs = list(pool.map(lambda name: tune("--type", name, "--n", "1,2,3"), types))
    assert not any("ignoring" in run.stderr for run in runs)
    assert len(entries()) == 3 * len(types)


def test_a_link_stays_a_link():
    target = write(GOOD).rename("dotfile")
    tuning_file().symlink_to(target.absolute())
    tune("--type", "q4_1")
    assert tuning_file().is_symlink()
    assert "q4_1" in target.read_text()


main(globals())
