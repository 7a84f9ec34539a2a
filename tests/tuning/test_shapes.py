"""Entries that name shapes, in files that are written by hand."""

from clocked import BEST, bench, cases, entries, main, report, text_with, times, tune, write

UNROLLED = "clocked.unroll=4"
LAYERS = {"CLOCKED_LAYERS": "1"}
ATTENTION = ("--op", "attention", "--type", "f16", "--head-size", 32, "--heads", 2)
TILED = "clocked.own=16 clocked.tile=16"


def entry(op, settings=BEST, rest="q4_0 default 1"):
    return f"tuned clocked {op} {rest} {settings}"


def test_an_entry_serves_its_own_shapes_alone():
    write(text_with(entry("mul_mat(m=64-128,k=512)")))
    assert times("--m", "63,64,128,129") == [100, 40, 40, 100]
    assert times("--k", 1024) == times("--n", 2) == times("--experts", 2) == [100]
    assert times("--batch", 2) == [40], "a length that it does not name may be any"
    assert report()["entries"] == 1


@cases(
    {
        "batches": ("mul_mat(batch=2)", ("--batch", 2), ("--batch", 4)),
        "experts": ("mul_mat_id(experts=4)", ("--experts", 4), ("--experts", 5)),
        "used": ("mul_mat_id(used=2-)", ("--experts", 4, "--used", 3), ("--experts", 4)),
    }
)
def test_other_lengths(case):
    op, served, other = case
    write(text_with(entry(op)))
    assert times(*served) + times(*other) == [40, 100]


@cases({"first": 1, "last": -1})
def test_an_entry_with_a_shape_comes_before_one_without(order):
    write(text_with(*[entry("mul_mat(m=64)", UNROLLED), entry("mul_mat")][::order]))
    assert times("--m", "64,32") == [90, 40]


def test_of_two_with_shapes_the_last_counts():
    write(text_with(entry("mul_mat(m=64)"), entry("mul_mat(k=512)", UNROLLED)))
    assert times("--k", "512,1024") == [90, 40]


def test_tuning_for_all_shapes_leaves_it_alone():
    shaped = entry("mul_mat(m=64,k=512)", UNROLLED)
    write(text_with(shaped))
    tune()
    assert entries() == [shaped, entry("mul_mat")]
    assert times("--m", "64,32") == [90, 40]


def test_a_fused_product_takes_its_own_entry_or_else_that_of_all_products():
    """Its four rows are q, k and v; the output; gate and up; and down."""
    fused = ("--op", "fused_mul_mat", "--m", 1024)
    own = entry("fused_mul_mat(m=2048,k=512,matrices=2)")
    write(text_with(own, entry("mul_mat(m=512)")))
    assert times(*fused, env=LAYERS) == [100, 100, 40, 100]
    write(text_with(own, entry("mul_mat", UNROLLED)))
    assert times(*fused, env=LAYERS) == [90, 90, 40, 90]


def test_attention():
    shape = "attention(kv=33-64,dk=32,dv=32,heads=2,kv_heads=2,batch=1)"
    write(text_with(entry(shape, TILED, "f16 default 1")))
    assert times(*ATTENTION, "--kv", "32,33,64,65", env=LAYERS) == [100, 70, 70, 100]
    assert times(*ATTENTION, "--kv-heads", 1, env=LAYERS) == [100]
    assert times(*ATTENTION, "--precision", "exact", env=LAYERS) == [100]


def test_attention_that_cannot_use_an_entry_keeps_its_kernel():
    write(text_with(entry("attention", "clocked.own=16", "f16 default 1")))
    assert times(*ATTENTION, env=LAYERS) == [100]
    assert times(*ATTENTION, "--settings", "clocked.own=16", env=LAYERS) == [400]


def test_one_that_miscomputes_fails_the_known_answer_check_of_its_shape():
    write(text_with(entry("mul_mat(m=64)", "clocked.cheat=1")))
    assert times("--m", 32) == [100]
    assert "failed its known-answer check" in bench(status=1).stderr


@cases(
    {
        "capitals": "MUL_MAT(M=64,K=512)",
        "blanks": "mul_mat ( m = 64 , k = 256 - 512 )",
        "no commas": "mul_mat(k=512\tm=64)",
        "open ranges": "mul_mat(m=64 -,k=512-)",
        "a last comma": "mul_mat(m=64,)",
    }
)
def test_a_shape_as_people_type_it(op):
    write(text_with(entry(op)))
    assert not bench().stderr
    assert times("--m", "64,32") == [40, 100]


@cases(
    {
        "another op's length": ("mul_mat(heads=8)", 'no length named "heads"'),
        "no names": ("mul_mat(64x512)", 'no length named "64x512"'),
        "no number": ("mul_mat(m=)", "m must have = and a range"),
        "no equals sign": ("mul_mat(m)", "m must have = and a range"),
        "zero": ("mul_mat(m=0)", "m must have = and a range"),
        "a backward range": ("mul_mat(m=64-32)", "m must have = and a range"),
        "a separator of thousands": ("mul_mat(m=4,096)", 'no length named "096"'),
        "a suffix": ("mul_mat(m=4k)", "m must have = and a range"),
        "too large": ("mul_mat(m=4294967360)", "m must have = and a range"),
        "a length twice": ("mul_mat(m=64,m=32)", "names m twice"),
        "no closing parenthesis": ("mul_mat(m=64", 'no op named "mul_mat(m=64"'),
    }
)
def test_a_bad_shape_costs_only_its_entry_which_is_kept(case):
    op, cause = case
    write(text_with(entry(op), entry("mul_mat", UNROLLED)))
    (warning,) = bench().stderr.splitlines()
    assert "ignoring line 4" in warning and cause in warning
    assert times() == [90]
    tune()
    assert entries() == [entry(op), entry("mul_mat")]


main(globals())
