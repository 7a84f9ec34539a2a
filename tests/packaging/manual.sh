#!/usr/bin/env bash
# The man page has every command and option that `qmat --help` names, and no other option.
# shellcheck source=tests/support/tap.sh
source "${top_srcdir:?}/tests/support/tap.sh"

page=$(sed 's/\\-/-/g' "$top_srcdir/tools/qmat.1")
commands=$(qmat --help | sed -n 's/^  \([a-z]\+\)  .*/\1/p' | sort)

options_in() {
    grep -Eo -- '--[a-z][a-z-]*' | sort -u
}

all_help() {
    local command
    for command in $commands; do
        qmat "$command" --help
    done
}

ok "the man page has the commands" diff <(echo "$commands") <(sed -n 's/^\.B qmat \([a-z]*\)$/\1/p' <<<"$page" | sort -u)
ok "the man page has the options" diff <(all_help | options_in) <(options_in <<<"$page")
ok "the man page has the version" grep -qF "\"$(qmat --version)\"" <<<"$page"
done_testing
