# shellcheck shell=bash
# The Test Anything Protocol, for tests in shell. Automake's environment gives these two:
: "${top_srcdir:?}" "${top_builddir:?}"

points=0

# ok NAME COMMAND...: one test point. A command that fails has its output shown.
ok() {
    local output
    points=$((points + 1))
    if output=$("${@:2}" 2>&1); then
        echo "ok $points - $1"
    else
        echo "not ok $points - $1"
        tail -n 40 <<<"$output" | sed 's/^/# /'
    fi
}

# skip NAME REASON: a test point that this build cannot run.
skip() {
    points=$((points + 1))
    echo "ok $points - $1 # SKIP $2"
}

thorough() {
    [[ ${QMAT_TEST_THOROUGH-} == 1 ]]
}

# In a build with sanitizers, a long test leaves out what takes the same paths through the C.
brief() {
    ! thorough && grep -q '^CFLAGS = .*-fsanitize' "$top_builddir/Makefile"
}

done_testing() {
    echo "1..$points"
}
