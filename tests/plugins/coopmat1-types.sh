#!/usr/bin/env bash
# The subgroup-scope tensor-core kernel on every type, through the plugin in coopmat1.c.
# shellcheck source=tests/plugins/lavapipe.sh
source "${top_srcdir:?}/tests/plugins/lavapipe.sh"
use_coopmat1

types=all
! brief || types=q4_K
tier "types decode and keep the contract: $types" "" mma "$types" --precision default
ok "matrices are filled through shared memory" says "filled through shared memory"
done_testing
