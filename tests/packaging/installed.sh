#!/usr/bin/env bash
# make installcheck: what a host, a vendor and an old binary can do with the installed files alone.
# shellcheck source=tests/support/tap.sh
source "${top_srcdir:?}/tests/support/tap.sh"
set -o pipefail

scratch=$(mktemp -d) || exit
trap 'chmod -R u+w "$scratch"; rm -rf "$scratch"' EXIT
cd "$scratch" || exit
cp -R "$top_srcdir/examples" "$top_srcdir"/tests/packaging/{abi,released_plugin} . && chmod -R u+w . || exit

unset QMAT_PLUGIN_PATH QMAT_PLUGIN QMAT_SETTINGS
export QMAT_DEVICE=cpu QMAT_CACHE_DIR="" QMAT_TUNING_DIR="" XDG_CACHE_HOME=$scratch/cache
export PATH=${bindir:?}:$PATH LD_LIBRARY_PATH=${libdir:?}${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
export PKG_CONFIG_PATH=${pkgconfigdir:?}${PKG_CONFIG_PATH:+:$PKG_CONFIG_PATH}
product="1.00 4.00 6.00 -3.00"

prints() {
    diff <(echo "$1") <("${@:2}")
}

# build_with PACKAGE CC-ARGUMENTS...
build_with() {
    local flags
    read -ra flags < <(pkg-config --cflags --libs "$1") &&
        cc -std=c11 -Wall -Wextra -Werror "${@:2}" "${flags[@]}"
}

plugins_load() {
    local name listed
    listed=$(qmat info) || return
    for name in ${QMAT_TEST_PLUGINS:?}; do
        grep -Ex " +$name +$libdir/qmat/$name.so" <<<"$listed" || return
    done
}

host_multiplies() {
    build_with qmat "$@" examples/host.c -o host && prints "cpu: $product" ./host
}

ok "qmat finds its plugins in the installed folder" plugins_load
ok "qmat run works" qmat run --n 2 --warmup 0
ok "the C host builds with pkg-config, and multiplies" host_multiplies
ok "so it does when built against the first headers" host_multiplies -Iabi
if [[ -n ${PYTHON-} ]]; then
    ok "the Python host multiplies" prints "$product" "$PYTHON" examples/host.py
else
    skip "the Python host" "no Python with NumPy"
fi

# in_moved_tree COMMAND...: with nothing but a copy of qmat's own files, which is $moved.
moved="$scratch/moved tree"
in_moved_tree() {
    PATH=$moved${bindir#"$prefix"}:$PATH PKG_CONFIG_PATH=$moved${pkgconfigdir#"$prefix"} \
        libdir=$moved${libdir#"$prefix"} LD_LIBRARY_PATH="" "$@"
}

copy_tree() {
    mkdir "$moved" && (cd "${prefix:?}" &&
        cp -a --parents -t "$moved" ".${bindir#"$prefix"}/qmat" include/qmat*.h \
            ".${libdir#"$prefix"}"/{libqmat*.so*,qmat,cmake/qmat} ".${pkgconfigdir#"$prefix"}"/qmat*.pc)
}

# Libtool may put the original folder first in a library's run path, and here that still exists.
# So each file is only asked for a relative entry that leads to the copy's libraries.
run_paths_are_relative() {
    local file relative
    for file in "$(command -v qmat)" "$libdir"/{qmat/*.so,libqmat-*.so}; do
        relative=$(objdump -p "$file" | grep -oP 'R(UN)?PATH.*ORIGIN\K[^:]*') &&
            [[ ${file%/*}$relative -ef $libdir ]] || return
    done
}

pkg_config_finds_it() {
    [[ $(eval "realpath $(pkg-config --libs-only-L qmat-gguf | cut -c 3-)") == "$libdir" ]]
}

cmake_builds_the_examples() {
    cmake -S examples -B by-cmake -DCMAKE_PREFIX_PATH="$moved" &&
        MAKEFLAGS="" cmake --build by-cmake && prints "cpu: $product" by-cmake/host &&
        ldd by-cmake/host | grep -F "$moved"
}

if [[ ${relocatable-} ]] && command -v cmake >/dev/null; then
    ok "the installed tree is copied" copy_tree
    ok "the copy can find its own libraries" in_moved_tree run_paths_are_relative
    ok "and its own plugins" in_moved_tree plugins_load
    ok "pkg-config finds it" in_moved_tree pkg_config_finds_it
    ok "so does CMake, which builds the examples" in_moved_tree cmake_builds_the_examples
else
    skip "a moved tree" "it needs a relocatable build, and CMake"
fi

if [[ $QMAT_TEST_PLUGINS != *vulkan-generic-simt* || -z ${QMAT_TEST_ICD-} ]] ||
    ! command -v glslc >/dev/null; then
    skip "the example plugin" "it needs vulkan-generic-simt, lavapipe, and glslc on the PATH"
    done_testing
    exit
fi

# The installed folder may not be ours to write to, so the plugin is dropped into a copy.
cp -R "$libdir/qmat" plugins
export QMAT_DEVICE=vulkan VK_DRIVER_FILES=$QMAT_TEST_ICD QMAT_PLUGIN_PATH=$scratch/plugins

build_plugin() (
    cd examples/plugin && autoreconf --install && ./configure &&
        MAKEFLAGS="" make install plugindir="$QMAT_PLUGIN_PATH"
)

# build_variant SED-SCRIPT: the example, edited, in its place.
build_variant() {
    sed "$1" examples/plugin/plugin.c >examples/plugin/variant.c &&
        build_with qmat-vulkan -shared -fPIC examples/plugin/variant.c -o plugins/example.so
}

# says PATTERN COMMAND...: whatever its exit status is.
says() {
    grep -E -- "$1" <<<"$("${@:2}" 2>&1)"
}

info_has_both() {
    local listed
    listed=$(qmat info) &&
        grep -A 2 -x '    q4_0, q8_0, q4_K, q6_K:' <<<"$listed" | grep 'example serves (mat-vec.* on the same weights' &&
        grep 'example serves (contiguous f32)' <<<"$listed"
}

# passes_check PATTERN OPTION...: every test passed, in a name that ends so.
passes_check() {
    local points
    points=$(qmat check "${@:2}" | grep -v '^[#1]') && ! grep -Ev "^ok .*$1\$" <<<"$points"
}

# bench_names TYPES N: the plugins that served, if their results were right.
bench_names() {
    local rows
    rows=$(qmat bench --type "$1" --m 70 --k 768 --n "$2" --warmup 0 --csv) &&
        tail -n +2 <<<"$rows" | cut -d , -f 2 | uniq | xargs
}

decodes_other_types() {
    local types=f16,iq4_nl,iq2_xs,tq1_0,f8_e4m3 all
    thorough && types=all
    all=$(grep -o 'QMAT_TYPE_[A-Z0-9_]* = [0-9]*,' "$(pkg-config --variable=includedir qmat)/qmat.h" |
        grep -v '_I[0-9]' | sed 's/ = .*/,/' | xargs)
    build_variant "/types\[\] =/,/;/c static const enum qmat_type types[] = {$all};" &&
        QMAT_SETTINGS=core.known_answers=0 prints example bench_names $types 1
}

other_version_is_set_aside() {
    build_variant 's/= QMAT_VK_TILED/= "vulkan-tiled-0"/' &&
        says 'not example: reads the packing vulkan-tiled-0, but .* as vulkan-tiled-[1-9]' qmat info &&
        says 'warning: setting example aside' qmat info &&
        QMAT_SETTINGS=core.known_answers=0 prints vulkan-generic-simt bench_names q4_0 1 2>/dev/null
}

# The example of the first release holds q4_0 itself, and serves every shape.
released_plugin_passes() {
    glslc -O --target-env=vulkan1.2 -mfmt=num -o released_plugin/q4_0.{inc,comp} &&
        build_with qmat-vulkan -shared -fPIC -Iabi released_plugin/plugin.c -o plugins/example.so &&
        passes_check 'q4_0 \(example\)' --type q4_0 --thorough \
            --case 'values/random,experts/basic,shapes/*broadcast,permuted,f16-offsets,out-of-range'
}

# Only a list whose kernels all wait on counters can have a wait that runs out.
add_waits_on_counters() {
    local output
    output=$(qmat bench --plugin example --op add --n 1 --warmup 0 --csv 2>&1 \
        --settings vulkan.counters=1,vulkan.counter_polls=9,vulkan.counter_fault=3) &&
        grep 'a wait on a counter ran out' <<<"$output" && grep ',example,' <<<"$output"
}

both='\(vulkan-generic-simt, example\)'
ok "the example plugin builds with its own configure" build_plugin
ok "qmat info says what it serves" info_has_both
ok "it serves one token, and ours two" prints "example vulkan-generic-simt" bench_names q4_0 1,2
ok "its mat-vec passes qmat check" passes_check "$both" --plugin example --precision default \
    --type q8_0 --case values/random,shapes/offsets
ok "fused products reach it" passes_check "$both" --plugin example --precision default \
    --type q8_0 --op fused_mul_mat --case residual
ok "its add passes" passes_check '\(example\)' --plugin example --op add --type f32 --case random,in-place
ok "and waits on counters" add_waits_on_counters
# With llama-server on the PATH, this holds the variables that it needs: GGML_BACKEND_PATH=... at least.
if [[ ${QMAT_TEST_LLAMA-} ]]; then
    read -ra variables <<<"$QMAT_TEST_LLAMA"
    ok "in llama.cpp it serves single tokens, and ours the prompt" \
        env "${variables[@]}" "$PYTHON" -B "$top_srcdir/tests/packaging/in_llama.py" llvmpipe
fi
ok "the installed shaders decode each family of types" decodes_other_types
ok "for another version of the packing, it is set aside" other_version_is_set_aside
ok "a plugin of the first release works as it did" released_plugin_passes
done_testing
