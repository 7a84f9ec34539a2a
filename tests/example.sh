#!/usr/bin/env bash
# The host program in examples/ gives the right product.
# shellcheck source=tests/tap.sh
source "${top_srcdir:?}/tests/tap.sh"

prints() {
    [[ $("${top_builddir:?}/examples/host") == "$1" ]]
}

ok "the example multiplies on the cpu plugin" prints "cpu: 1.00 4.00 6.00 -3.00"
done_testing
