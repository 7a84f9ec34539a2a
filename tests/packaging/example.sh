#!/usr/bin/env bash
# The host program in examples/ gives the right product, and is the one that README.md shows.
# shellcheck source=tests/support/tap.sh
source "${top_srcdir:?}/tests/support/tap.sh"

prints() {
    [[ $("${top_builddir:?}/examples/host") == "$1" ]]
}

ok "the example multiplies on the cpu plugin" prints "cpu: 1.00 4.00 6.00 -3.00"
# shellcheck disable=SC2016 # the backticks are Markdown's
ok "README.md shows it as it is" diff "$top_srcdir/examples/host.c" \
    <(sed -n '/^```c$/,/^```$/{/^```/!p}' "$top_srcdir/README.md")
done_testing
