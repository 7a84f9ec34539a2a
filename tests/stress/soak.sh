#!/usr/bin/env bash
# A short soak of the cpu plugin.
QMAT_PLUGIN=cpu exec "${top_builddir:?}/tests/stress/soak.test" 1000 4
