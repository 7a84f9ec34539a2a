# shellcheck shell=bash disable=SC2034 # stages.sh reads `inputs`
# The Python package: from a source package into a fresh environment, where its tests then run. The
# GPU plugins are left out, as their shaders would take most of the time.
inputs=(MANIFEST.in pyproject.toml setup.py python core reader runtimes/cpu plugins/cpu
    examples/engine.py tests/python tests/cli/{harness,models,test_engine}.py)
folder=$PWD/build-ci/python

installs() {
    rm -rf "$folder" && mkdir -p "$folder/source" && files | xargs -0 cp -p --parents -t "$folder/source" &&
        python3 -m venv --without-pip "$folder/venv" &&
        in_venv install build gguf --constraint build-aux/requirements.txt &&
        "$folder/venv/bin/python" -m build --sdist --outdir "$folder" "$folder/source" >/dev/null &&
        rm -rf "$folder/source" &&
        QMAT_CONFIGURE_FLAGS="CFLAGS=-O0 GLSLC=false --disable-opencl-adreno" \
            in_venv install "$folder"/qmat-*.tar.gz
}

in_venv() {
    python3 -m pip --python "$folder/venv/bin/python" --quiet "$@" --no-compile
}

passes() {
    env -u QMAT_PLUGIN_PATH QMAT_CACHE_DIR="" QMAT_TUNING_DIR="" "$folder/venv/bin/python" -B "$@"
}

stage() {
    check "pip installs it from a source package" installs
    check "its tests" passes tests/python/test_package.py
    check "the engine in Python" passes tests/cli/test_engine.py "$folder/venv/bin/python" \
        "$PWD/examples/engine.py"
}
