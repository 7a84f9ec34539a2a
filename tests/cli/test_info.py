"""qmat info."""

import json
import os
from pathlib import Path

from harness import fakes, main, qmat, refused


def report(*options, **more):
    return json.loads(qmat("info", "--json", *options, **more).stdout)


def choices_for(device, op, name):
    (entry,) = [entry for entry in device["selection"] if op in entry["ops"]]
    (group,) = [group for group in entry["groups"] if name in group["types"]]
    return group["choices"]


def test_text():
    output = qmat("info").stdout
    assert "Device cpu:0 (default)" in output and "cpu serves" in output
    assert output.count("iq2_xxs") == 1


def test_json():
    (device,) = [device for device in report()["devices"] if device["default"]]
    assert (device["id"], device["kind"], device["problem"]) == ("cpu:0", "cpu", None)
    for op, name in [("mul_mat", "q4_K"), ("mul_mat_id", "q2_0"), ("mul_mat_plain", "bf16")]:
        choice = choices_for(device, op, name)[0]
        assert choice["plugin"] == "cpu" and choice["serves"] and choice["reason"]


def test_the_processors_tuning_file_outlives_an_upgrade():
    device = report(env={"QMAT_TUNING_DIR": "tuning"})["devices"][0]
    assert device["driver"] == "none" and device["tuning"]["path"].endswith("-a2b4fd00.txt")


def test_types_with_another_answer_stand_apart():
    device = report(**fakes("generic", "vendor-a"))["devices"][0]
    for name, order in [("q8_0", ["vendor-a", "generic"]), ("q2_K", ["generic", "vendor-a"])]:
        choices = choices_for(device, "mul_mat", name)
        assert [choice["plugin"] for choice in choices] == order
        assert [choice["serves"] for choice in choices] == [True, False]


def test_broken_plugin_is_listed_with_its_name_escaped():
    options = fakes("generic")
    Path("fakes", os.fsdecode(b'"\x1b\xff.so')).write_text("not a library")
    (broken,) = [plugin for plugin in report(**options)["plugins"] if plugin["problem"]]
    assert broken["path"].endswith(r'"\x1b\xff.so')
    text = qmat("info", **options)
    assert "cannot be used" in text.stdout and "\x1b" not in text.stdout + text.stderr


def test_no_plugins():
    assert "Plugins: none" in refused("info", saying="plugin", **fakes()).stdout
    assert report(status=1, **fakes())["problem"]


def test_settings():
    assert "cpu.threads = 1 to " in qmat("info", "--settings-help").stdout
    assert "cpu.threads" in [setting["name"] for setting in report()["settings"]]
    refused("info", "--settings", "cpu.thread=1", saying="cpu.thread")


main(globals())
