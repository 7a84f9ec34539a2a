"""qmat tune, on a device whose best settings are known."""

from clocked import (
    BEST,
    bench,
    cases,
    entries,
    main,
    qmat,
    text_with,
    times,
    tune,
    tuning_file,
    write,
)


def test_it_finds_the_best_settings_and_the_next_process_uses_them():
    """On the way: a change of kernel, whose own settings only then show; a value that is refused
    until a second changes; and none of the gains that are wrong, tiny, one-sided or private."""
    assert times() == [100]
    row = tune().stdout.splitlines()[2].split()
    assert row[:4] == ["q4_0", "default", "1", "clocked"]
    assert row[5:] == ["100000.00", "40000.00", *BEST.split()]
    assert entries() == [f"tuned clocked mul_mat q4_0 default 1 {BEST}"]
    assert times() == [40]
    assert f"tuned by {tuning_file()} (1 entry)" in qmat("info").stdout


def test_wrong_and_failing_candidates_are_named():
    warnings = tune().stderr
    assert "clocked.cheat=1: the result is wrong" in warnings
    assert "clocked.cheat=2: the result is wrong" in warnings
    assert "clocked.broken=1: the compiler gave up" in warnings


def test_outliers_are_checked_but_not_timed():
    warnings = tune(env={"CLOCKED_OUTLIERS": "1"}).stderr
    assert "clocked.outliers=2: the result is wrong" in warnings
    assert entries() == [f"tuned clocked mul_mat q4_0 default 1 {BEST}"]


def test_a_gain_on_one_shape_is_kept_if_that_is_the_only_shape():
    tune("--m", 64)
    assert times() == [24]


@cases({"5%": 5, "30%": 30})
def test_noise_is_not_taken_for_a_gain(percent):
    done = tune("--type", "q8_0", "--n", "1,2,4,8,16", env={"CLOCKED_NOISE": str(percent)})
    assert done.stdout.count("(the defaults)") == 5
    assert entries() == []


def test_a_gain_is_found_through_noise():
    tune(env={"CLOCKED_NOISE": "3"})
    assert times()[0] <= 40


def test_an_op_that_reads_no_setting_is_not_searched():
    assert "(nothing to tune)" in tune("--type", "f32").stdout


def test_a_find_serves_its_own_type_precision_op_and_class_of_n_alone():
    tune("--n", "7,130")
    assert times("--n", "1,4,5,8,9,128,129,140") == [100, 100, 40, 40, 100, 100, 40, 40]
    assert times("--n", 8, "--precision", "fast,exact") == [100, 100]
    assert times("--n", 8, "--type", "q4_1") == [100]
    assert times("--n", 8, "--experts", 2) == [100]


@cases(
    {
        "experts": ("mul_mat_id q4_0", ("--experts", 4, "--used", 2)),
        "plain": ("mul_mat_plain f16", ("--plain", "--type", "f16", "--batch", 2)),
    }
)
def test_other_ops(case):
    name, options = case
    tune(*options)
    assert entries() == [f"tuned clocked {name} default 1 {BEST}"]
    assert times(*options) == [40]


def test_a_shape_that_cannot_use_a_find_gets_the_defaults():
    tune()
    assert times("--k", "512,256") == [40, 100]
    refusal = bench("--k", 256, "--settings", BEST, status=1)
    assert "the tile does not fit" in refusal.stderr


def test_the_users_settings_come_first():
    tune()
    assert times("--settings", "clocked.own=8") == [80]
    assert times("--settings", "clocked.own=32,clocked.kernel=0") == [100]
    assert times("--settings", "clocked.own=32") == [100], "it does not fit the tuned tile"


def test_the_users_settings_are_not_searched():
    tune("--settings", "clocked.kernel=0")
    assert entries() == ["tuned clocked mul_mat q4_0 default 1 clocked.unroll=4"]


def test_a_second_run_goes_on_from_the_first():
    tune("--settings", "clocked.kernel=0")
    tune()
    assert entries() == [f"tuned clocked mul_mat q4_0 default 1 {BEST}"]
    before = tuning_file().read_text()
    assert "Saved 0 changes" in tune().stdout
    assert tuning_file().read_text() == before


@cases({"wrong": "clocked.cheat=1", "slower": "clocked.gamble=1"})
def test_a_bad_entry_is_dropped(settings):
    write(text_with(f"tuned clocked mul_mat q4_0 default 3-4 {settings}"))
    tune("--n", 4, "--m", 32)
    assert entries() == [f"tuned clocked mul_mat q4_0 default 3-4 {BEST}"]


def test_an_entry_that_miscomputes_fails_the_known_answer_check_whatever_is_cached():
    cached = {"QMAT_CACHE_DIR": "cache"}
    assert times(env=cached) == [100]
    path = write(text_with("tuned clocked mul_mat q4_0 default 1 clocked.cheat=1"))
    assert "failed its known-answer check" in bench(env=cached, status=1).stderr
    assert "Saved 1 change" in tune(env=cached).stdout
    assert times(env=cached) == [40]
    path.unlink()
    assert times(env=cached) == [100]


def test_without_time_nothing_is_lost():
    tune()
    before = tuning_file().read_text()
    assert "not begun: 2" in tune("--seconds", 0, "--type", "q4_0,q4_1").stdout
    assert tuning_file().read_text() == before


@cases(
    {
        "exact": (("--precision", "exact"), "precision exact is not tuned"),
        "seconds": (("--seconds", "-1"), "--seconds takes seconds from 0 to"),
        "shapes": (("--m", "1-9"), "at most 8 shapes"),
        "k": (("--k", 100), "--k must be a multiple of 32"),
    }
)
def test_wrong_usage(case):
    options, words = case
    assert words in tune(*options, status=2).stderr


main(globals())
