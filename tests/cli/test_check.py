"""qmat check as a command. The conformance of each plugin is tested elsewhere."""

import re
import shlex

from harness import cases, fakes, main, qmat, refused

# Otherwise a known answer finds some flaws before a case can. The blank needs quoting in a shell.
UNGUARDED = ("--settings", " core.known_answers=0")


def results(*options, **more):
    lines = qmat("check", *options, **more).stdout.splitlines()
    tests = [line for line in lines if not line.startswith("#")]
    assert tests[0] == f"1..{len(tests) - 1}"
    return tests[1:], lines


def test_names_the_device_and_the_plugin():
    tests, lines = results("--type", "q4_K,f16", "--case", "decode")
    assert tests == ["ok 1 - packing/decode q4_K (cpu)", "ok 2 - packing/decode f16 (cpu)"]
    assert re.match(r"# qmat \S+ on cpu:0: ", lines[1])


def test_cases_by_group_name_and_pattern():
    def listed(pattern):
        return qmat("check", "--list", "--case", pattern).stdout.split()

    everything = qmat("check", "--list").stdout.split()
    assert len(set(everything)) == len(everything)
    assert listed("lists") == [name for name in everything if name.startswith("lists/")]
    assert listed("tails") == ["shapes/tails", "experts/tails"]
    assert listed("shapes/tails,*-sided") == ["shapes/tails", "values/one-sided"]


def test_thorough_reaches_other_types():
    narrow = ("--type", "q5_K", "--case", "broadcast")
    refused("check", *narrow, status=2, saying="--thorough")
    assert results(*narrow, "--thorough")[0] == ["ok 1 - shapes/broadcast q5_K (cpu)"]


@cases(
    {
        "skips-last-tile": ("skips-last-tile", "many-vectors", "should be"),
        "sums-in-f16": ("sums-in-f16", "sum-overflow", "should be 201600"),
        "writes-past-end": ("writes-past-end", "rows", "wrote outside the result"),
    }
)
def test_says_what_is_wrong(case):
    plugin, name, message = case
    options = ("--type", "q8_0", "--precision", "default", "--case", name, *UNGUARDED)
    tests, lines = results(*options, status=1, **fakes(plugin))
    assert re.fullmatch(rf"not ok 1 - \w+/{name} q8_0 \({plugin}\)", tests[0])
    assert any(message in line for line in lines), lines


def test_random_case_finds_a_flaw_and_says_how_to_repeat_it():
    flawed = fakes("generic", "skips-last-tile")
    options = ("--case", "any-op", "--type", "q8_0", "--precision", "default", *UNGUARDED)
    _, lines = results(*options, "--seed", 2, "--rounds", 200, status=1, **flawed)
    command = shlex.split(lines[-2].removeprefix("#   to repeat: "))
    assert command[:2] == ["qmat", "check"] and command[-2:] == ["--rounds", "1"]
    assert results(*command[2:], status=1, **fakes())[1][3:] == lines[3:]
    seed = int(command[-3])
    assert seed > 2 and results(*options, "--seed", 2, "--rounds", seed - 2, **fakes())


def test_repeating_a_failed_known_answer_shows_the_flaw_itself():
    options = ("--case", "many-vectors", "--type", "q8_0", "--precision", "default")
    _, lines = results(*options, status=1, **fakes("generic", "skips-last-tile"))
    assert "failed its known-answer check" in lines[3]
    command = shlex.split(lines[-2].removeprefix("#   to repeat: "))
    tests, lines = results(*command[2:], status=1, **fakes())
    assert "(skips-last-tile)" in tests[0] and "should be" in lines[3]


def test_cases_that_do_not_fit_the_device_are_not_listed():
    listed = qmat("check", "--list").stdout.split()
    assert "limits/slices" in listed
    assert not {"limits/shared-memory", "huge/long-op"} & set(listed)
    assert qmat("check", "--list", "--case", "huge/long-op").stdout == "huge/long-op\n"
    assert "applies to cpu:0" in qmat("check", "--case", "huge", status=1).stdout


def test_name_of_a_plugin_is_no_directive_and_no_line():
    tests, _ = results("--type", "q8_0", "--case", "decode", **fakes("odd # SKIP\nok 2"))
    assert tests == [r"ok 1 - packing/decode q8_0 (odd ? SKIP\x0aok 2)"]


def test_forced_plugin_that_lacks_a_type_fails():
    options = ("--plugin", "vendor-a", "--type", "q2_K", "--case", "random")
    tests, _ = results(*options, status=1, **fakes("generic", "vendor-a"))
    assert tests == ["not ok 1 - values/random q2_K (no plugin)"]


def test_partial_plugin_is_checked_on_what_it_serves():
    options = ("--plugin", "mat-vec", "--case", "values/random,many-vectors")
    tests, _ = results(*options, "--type", "q8_0,q2_K", **fakes("generic", "mat-vec"))
    assert tests == [
        "ok 1 - values/random q8_0 (generic, mat-vec)",
        "ok 2 - shapes/many-vectors q8_0 (generic) # SKIP declined",
    ]
    refused("check", *options, "--precision", "exact", saying="served none", **fakes())


def test_partial_plugin_that_is_wrong_or_stale_fails():
    plugins = fakes("generic", "wrong-mat-vec", "stale-mat-vec")
    for name, words in [("wrong-mat-vec", "known-answer"), ("stale-mat-vec", "packing padded-0")]:
        options = ("--plugin", name, "--case", "values/random", "--type", "q8_0")
        _, lines = results(*options, status=1, **plugins)
        assert words in lines[3]


def test_plugin_with_one_node_is_checked_on_that():
    listed = qmat("check", "--plugin", "vendor-add", "--list", **fakes("generic", "vendor-add"))
    assert {name.split("/")[0] for name in listed.stdout.split()} == {"add"}


def test_missing_plugin_bails_out():
    done = refused("check", "--plugin", "absent", saying="absent")
    assert done.stdout.startswith("Bail out!")


main(globals())
