#!/usr/bin/env bash
# Compares the ABI of a build with the recorded one in tests/packaging/abi/, with libabigail.
#   abi.sh check BUILD-FOLDER    fails on any change but new functions, enum values and settings
#   abi.sh record BUILD-FOLDER   makes this build the recorded one; after check, or for a new soname
# The build needs every plugin, and -g. A field that is added to a struct gets an entry in
# abi/grown.ini.
set -euo pipefail
top=$(cd "$(dirname "$0")/../.." && pwd)
recorded=$top/tests/packaging/abi
libraries=(core/.libs/libqmat.so reader/.libs/libqmat-gguf.so runtimes/vulkan/.libs/libqmat-vulkan.so)

if [[ $# != 2 || ! $1 =~ ^(check|record)$ ]]; then
    echo "usage: $0 check|record BUILD-FOLDER" >&2
    exit 2
fi
build=$(realpath "$2")
read -ra vulkan_flags < <(sed -n 's/^VULKAN_CFLAGS =//p' "$build/Makefile")
current=$(mktemp -d)
trap 'rm -rf "$current"' EXIT

# The library's functions, and the types of the headers that they reach.
describe() {
    if [[ $(readelf --sections "$1") != *debug_info* ]]; then
        echo "$1 was built without -g" >&2
        exit 1
    fi
    abidw --headers-dir "$current" --drop-private-types --drop-undefined-syms \
        --exported-interfaces-only --no-architecture --no-corpus-path --no-comp-dir-path \
        --no-elf-needed --no-show-locs --short-locs --type-id-style hash "$1"
}

# build_types HEADER-FOLDER LIBRARY: a library with a function for each struct and enum. Some, such
# as struct qmat_plugin, are in no signature of the real ones.
build_types() {
    {
        printf '#include "%s"\n' "$1"/*.h
        sed -En 's/^(struct|enum) (qmat_\w+) \{$/void use_\2(\1 \2 *it) {}/p' "$1"/*.h
    } | cc -g -shared -fPIC -I"$1" "${vulkan_flags[@]}" -x c - -o "$2"
}

compare() {
    abidiff --no-added-syms --no-default-suppression --suppressions "$recorded/grown.ini" "$@"
}

# Each with its range. Tuning files and users' scripts name them.
list_settings() {
    local path
    path=$(sed -n "/^BUILT_PLUGIN_PATH = /{s///; s|\$(abs_top_builddir)|$build|g; p}" "$build/Makefile")
    QMAT_PLUGIN_PATH=$path "$build/tools/qmat" info --settings-help |
        sed -En 's/^(\S+) = (\S+) to ([-0-9]+).*/\1 \2 \3/p' | LC_ALL=C sort
}

no_setting_was_narrowed() {
    ! LC_ALL=C join -a 1 "$recorded/settings.txt" "$current/settings.txt" |
        awk 'NF < 5 || $4 > $2 || $5 < $3 { print $1, "must still take", $2, "to", $3 }' | grep .
}

list_settings >"$current/settings.txt"
cp "$top"/{core,reader}/include/*.h "$top/runtimes/vulkan/include/qmat_vulkan.h" "$current"
for library in "${libraries[@]}"; do
    describe "$build/$library" >"$current/$(basename "$library" .so).abi"
done
if [[ $1 == record ]]; then
    cp "$current"/* "$recorded"
    exit
fi

for description in "$recorded"/*.abi; do
    compare "$description" "$current/${description##*/}"
done
build_types "$recorded" "$current/before.so"
build_types "$current" "$current/after.so"
compare "$current/before.so" "$current/after.so"
no_setting_was_narrowed
echo "The ABI is the recorded one."
