#!/usr/bin/env bash
# Runs barriers.c on the described driver, with the built plugins and the one in one_pass.c.
set -o pipefail
built=${top_builddir:?}/tests/described
scratch=$(mktemp -d "$top_builddir/tests/scratch-XXXXXX") || exit
trap 'rm -rf "$scratch"' EXIT

export VK_DRIVER_FILES=$scratch/driver.json VK_LOADER_LAYERS_DISABLE='~all~'
echo '{"file_format_version": "1.0.0",
       "ICD": {"library_path": "'"$built"'/.libs/driver.so", "api_version": "1.3.0"}}' \
    >"$VK_DRIVER_FILES"
ln -s "$built/.libs/one-pass.so" "$scratch"

QMAT_PLUGIN_PATH+=:$scratch "$built/barriers.test" | grep -v '^kernel '
