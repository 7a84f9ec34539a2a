#!/usr/bin/env bash
# The libraries export what their headers declare and no more, and depend on little.
# shellcheck source=tests/support/tap.sh
source "${top_srcdir:?}/tests/support/tap.sh"
set -o pipefail

exported() {
    nm --dynamic --defined-only "$top_builddir/$1" | awk '$2 != "A" { print $3 }' | sort
}

# The name before the first parenthesis or semicolon of each declaration that starts with QMAT_API.
declared() {
    (cd "$top_srcdir" && cat "$@") | sed -n '/^QMAT_API/,/;/p' | tr '\n' ' ' |
        grep -o 'QMAT_API[^(;]*' | grep -o '[a-z_0-9]*$' | grep -vx qmat_plugin_entry | sort
}

exports_exactly() {
    [[ -n $2 ]] && diff <(exported "$1") - <<<"$2"
}

# Sanitizers bring libraries of their own.
needs_only_libc() {
    local needed
    needed=$(objdump -p "$top_builddir/$1" | awk '$1 == "NEEDED" { print $2 }') &&
        ! grep -Ev '^(lib(c|dl|pthread|[a-z]+san)\.|ld-)' <<<"$needed"
}

never_prints_or_exits() {
    local imported
    imported=$(nm --dynamic --undefined-only "$top_builddir/$1") &&
        ! grep -Ew '(abort|_?exit|__assert_fail|(__)?v?printf(_chk)?|puts|perror|stdout|stderr|getenv)' <<<"$imported"
}

core=core/.libs/libqmat.so
ok "libqmat exports its two headers" exports_exactly $core "$(declared core/include/qmat.h core/include/qmat_plugin.h)"
ok "libqmat needs only the C library" needs_only_libc $core
ok "libqmat neither prints, exits nor calls plain getenv" never_prints_or_exits $core

if [[ ${QMAT_TEST_PLUGINS:?} == *vulkan* ]]; then
    vulkan=runtimes/vulkan/.libs/libqmat-vulkan.so
    ok "libqmat-vulkan exports its header" exports_exactly $vulkan "$(declared runtimes/vulkan/include/qmat_vulkan.h)"
    ok "libqmat-vulkan neither prints, exits nor calls plain getenv" never_prints_or_exits $vulkan
fi

for plugin in $QMAT_TEST_PLUGINS; do
    file=plugins/$plugin/.libs/$plugin.so
    ok "$plugin exports its entry alone" exports_exactly "$file" qmat_plugin_entry
    ok "$plugin neither prints, exits nor calls plain getenv" never_prints_or_exits "$file"
done
done_testing
