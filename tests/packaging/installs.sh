#!/usr/bin/env bash
# Installs qmat in each of three ways, deletes all source and build files, and runs `qmat run`.
#   installs.sh TARBALL [tarball] [git] [deb]
# "git" clones this checkout's last commit. "deb" needs debhelper, lintian and root: it installs the
# packages on this system, and removes them again. On Debian 12, set
# DEB_BUILD_PROFILES=pkg.qmat.nocoopmat. All this takes minutes, so CI leaves it out.
set -euo pipefail
top=$(cd "$(dirname "$0")/../.." && pwd)
tarball=$(realpath "${1:?name the tarball of make dist}")
unset QMAT_PLUGIN_PATH QMAT_PLUGIN QMAT_DEVICE

scratch=$(mktemp -d)
packages=()
trap 'rm -rf "$scratch"; ((!${#packages[@]})) || dpkg --purge "${packages[@]}"' EXIT
work=$scratch/work
export QMAT_CACHE_DIR=$scratch/cache

unpack() {
    mkdir "$work/source" && tar -xf "$tarball" -C "$work/source" --strip-components=1
}

# install_staged PREFIX CONFIGURE-OPTION...: as a packager does, out of the tree and with DESTDIR.
install_staged() (
    mkdir "$work/build" && cd "$work/build"
    ../source/configure --quiet --prefix="$1" "${@:2}"
    make --silent install DESTDIR="$work/stage" >/dev/null
    mv "$work/stage$1" "$1"
)

from_tarball() {
    unpack
    install_staged "$scratch/tarball" GLSLC=false CFLAGS="-O1 -D_FORTIFY_SOURCE=2"
    qmat=$scratch/tarball/bin/qmat
}

from_git() {
    git clone --quiet "file://$top" "$work/source"
    (cd "$work/source" && autoreconf --install)
    install_staged "$scratch/git"
    qmat=$scratch/git/bin/qmat
}

from_deb() {
    local deb name
    unpack
    (cd "$work/source" && dpkg-buildpackage --build=binary --no-sign &>../log) ||
        { tail -n 60 "$work/log" && false; }
    lintian --allow-root "$work"/*.changes
    rm -f "$work"/*-dbgsym_*
    for deb in "$work"/*.deb; do
        name=$(dpkg-deb --field "$deb" Package)
        if [[ $(dpkg-query --show --showformat '${Status}' "$name" 2>&1) == *" installed" ]]; then
            echo "$name is installed already" >&2
            exit 1
        fi
        if [[ $name != *-vulkan* && $name != *-opencl* ]] &&
            dpkg-deb --field "$deb" Depends | grep -Ei 'vulkan|opencl'; then
            echo "$name depends on a GPU interface" >&2
            exit 1
        fi
        packages+=("$name")
    done
    dpkg --install "$work"/*.deb
    qmat=/usr/bin/qmat
}

ways=("${@:2}")
((${#ways[@]})) || ways=(tarball git deb)
for way in "${ways[@]}"; do
    echo "== from $way"
    mkdir "$work"
    "from_$way"
    rm -rf "$work"
    (cd / && "$qmat" info | sed -n '/^Plugins/,/^$/p' && "$qmat" run --warmup 0)
done
