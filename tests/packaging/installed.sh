#!/usr/bin/env bash
# make installcheck: what a host, a vendor and an old binary can do with the installed files alone.
# shellcheck source=tests/support/tap.sh
source "${top_srcdir:?}/tests/support/tap.sh"
set -o pipefail

scratch=$(mktemp -d) || exit
trap 'chmod -R u+w "$scratch"; rm -rf "$scratch"' EXIT
cd "$scratch" || exit
cp -R "$top_srcdir/examples" "$top_srcdir/tests/packaging/abi" . && chmod -R u+w . || exit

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

# In `qmat info`, the line before a plugin's verdict ends the list of types that it is about.
serves_q4_0_alone() {
    local listed
    listed=$(qmat info) &&
        prints "    q4_0:" grep -v serves <(grep -B 1 '^ *example serves' <<<"$listed") &&
        grep 'vulkan-generic-simt serves' <<<"$listed"
}

# passes_check OPTION...: and no other plugin stood in.
passes_check() {
    local points
    points=$(qmat check --type q4_0 "$@" | grep -v '^[#1]') &&
        ! grep -v '^ok .* q4_0 (example)$' <<<"$points"
}

shows_in_bench() {
    qmat bench --type q4_0 --m 32 --k 256 --n 1 --warmup 0 --csv | grep '^mul_mat,example,'
}

old_plugin_passes() {
    build_with qmat-vulkan -shared -fPIC -Iabi examples/plugin/plugin.c -o plugins/example.so &&
        passes_check --case random,experts/basic
}

ok "the example plugin builds with its own configure" build_plugin
ok "it takes over q4_0 and no other type" serves_q4_0_alone
ok "it passes qmat check" passes_check
ok "it keeps to strides, batches and ids" \
    passes_check --thorough --case 'shapes/*broadcast,permuted,f16-offsets,out-of-range'
ok "it shows in qmat bench" shows_in_bench
ok "it works when built against the first headers" old_plugin_passes
done_testing
