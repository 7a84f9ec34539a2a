# shellcheck shell=bash
# The formatters and linters. clang-tidy is slow, so it skips a file that has passed with the same
# text, headers and options.

# on_files PATHSPECS COMMAND...
on_files() {
    local pathspecs
    read -ra pathspecs <<<"${1//$'\n'/ }"
    files "${pathspecs[@]}" | xargs -0 "${@:2}"
}

# clang-tidy takes seconds over the words of a compiled shader, so it is shown one word of each.
shorten_shaders() {
    local file
    while read -r file; do
        file=build-ci/tidy/$file
        mkdir -p "${file%/*}" && echo 0 >"$file"
    done < <(cd build && find shaders -name '*.inc' && printf '%s.inc\n' add add.counters mat_vec q4_0)
}

tidy_file() {
    local key sources
    mapfile -t sources < <(clang -M -MT '' "${flags[@]}" "$1" | grep -o '[^ :\\]\+')
    key=tidy-$(cat .clang-tidy .ci/quick/lint.sh "${sources[@]}" - <<<"$1 ${tools:?}" | digest)
    has_passed "$key" && return
    clang-tidy --quiet "$1" -- "${flags[@]}" 2>&1 | sed '/warnings\? generated\.$/d' &&
        record_pass "$key" 1
}

# shellcheck disable=SC2154 # stages.sh sets the variables that are handed on
tidy() {
    local flags=(-std=c11 -Wall -Wextra -D_GNU_SOURCE -I{core,reader,runtimes/vulkan}/include
        -iquote . -iquote build-ci/tidy -iquote build -isystem /usr/include/cjson
        -isystem "${toolchain:?}/vulkan/include" -isystem "${ggml:?}/include"
        -isystem "${ggml_source:?}/ggml/src" -DHAVE_INT8_SHADERS
        -D{PACKAGE_VERSION,QMAT_PLUGIN_DIR,BUILD_DIR,BUILT_FOR_GGML,ADAPTER_PATH}'=""')
    shorten_shaders
    on_files '*.c' -n 1 -P "$(nproc)" bash -o pipefail -c \
        "$(declare -p flags cache tools trust_cache && declare -f); tidy_file \"\$0\""
}

stage() {
    check "clang-format" on_files '*.c *.h *.cc' clang-format --dry-run --Werror
    check "clang-tidy" tidy
    check "ruff check" on_files '*.py' ruff check --quiet
    check "ruff format" on_files '*.py' ruff format --quiet --diff
    check "mypy" on_files '*.py :!tests' mypy --cache-dir="${cache:?}/mypy"
    check "shellcheck" on_files '*.sh quickstart .ci/run .ci/full bench/cuda/build bench/gpu
        bench/llama bench/nodes bench/pack bench/run bench/vulkan/build' shellcheck --external-sources
}
