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

ignores_the_locales_case() {
    local imported
    imported=$(nm --dynamic --undefined-only "$top_builddir/$1") &&
        ! grep -E 'strn?casecmp|strcasestr|tow?(lower|upper)' <<<"$imported"
}

# Pairs each source file with those whose symbols it uses. tsort fails on a cycle.
core_has_no_cycle() {
    local source object name
    for source in "$top_srcdir"/core/*/*.c; do
        source=${source#"$top_srcdir"/} name=${source##*/}
        object=$top_builddir/${source%/*}/.libs/libqmat_la-${name%.c}.o
        nm --extern-only --portability "$object" | sed "s|^|$source |" || return
    done | awk '$3 == "U" { uses[$1, $2] }
        $3 != "U" { file[$2] = $1 }
        END { for (use in uses) { split(use, u, SUBSEP); if (u[2] in file) print u[1], file[u[2]] } }' |
        tsort | grep select.c
}

core=core/.libs/libqmat.so
ok "libqmat exports its two headers" exports_exactly $core "$(declared core/include/qmat{,_plugin}.h)"
ok "libqmat needs only the C library" needs_only_libc $core
ok "the files of libqmat depend on each other one way" core_has_no_cycle
ok "libqmat neither prints, exits nor calls plain getenv" never_prints_or_exits $core
ok "libqmat folds case without the host's locale" ignores_the_locales_case $core

reader=reader/.libs/libqmat-gguf.so
ok "libqmat-gguf exports its header" exports_exactly $reader "$(declared reader/include/qmat_gguf.h)"
ok "libqmat-gguf neither prints, exits nor calls plain getenv" never_prints_or_exits $reader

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
