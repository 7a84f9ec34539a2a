#!/usr/bin/env bash
# libqmat-gguf, on files that the gguf package has written.
scratch=$(mktemp -d "${top_builddir:?}/tests/scratch-XXXXXX") || exit
trap 'rm -rf "$scratch"' EXIT
cd "$scratch" && PYTHONPATH=${top_srcdir:?}/tests/cli "${QMAT_TEST_PYTHON:?}" \
    "$top_srcdir/tests/reader/write_files.py" && "$top_builddir/tests/reader/api.test"
