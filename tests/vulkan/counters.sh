#!/usr/bin/env bash
# Counters in place of barriers. tests/described/barriers.c shows which lists get them.
# shellcheck source=tests/vulkan/lavapipe.sh
source "${top_srcdir:?}/tests/vulkan/lavapipe.sh"
plugin=vulkan-generic-simt

passes() {
    QMAT_PLUGIN=$plugin validated 0 "$top_builddir/tests/vulkan/counters.test" "$1" && says "^ok 1 - $1$"
}

ok "a wait that runs out at any stage changes no bit" passes every-stage
ok "later lists, transfers and runs see the finished result" passes later-work
ok "a list with a copy between its ops keeps its barriers" passes copy-in-list
ok "threads settle each other's lists" passes threads
brief || fuses "the kernels that load their weights before they wait" "mat_vec (f32),simt (f32)" q8_0 \
    gate-up vulkan.counters=1
done_testing
