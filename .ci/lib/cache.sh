# shellcheck shell=bash
# What CI keeps between runs and checkouts. All of it is keyed by content, and may be deleted.
cache=${QMAT_CI_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/qmat-ci}
mkdir -p "$cache"/{drivers,passed} || exit

export QMAT_TOOLCHAIN_CACHE=$cache/toolchain
export PATH=/usr/lib/ccache:$PATH CCACHE_DIR=$cache/ccache CCACHE_BASEDIR=$PWD CCACHE_NOHASHDIR=1

# The tests keep Mesa's and PoCL's compiled kernels in .toolchain/cache.
mkdir -p .toolchain && rm -rf .toolchain/cache && ln -s "$cache/drivers" .toolchain/cache

# Set by .ci/run. Otherwise passes are recorded, and not looked up.
trust_cache=false

digest() {
    sha256sum | cut -d ' ' -f 1
}

# files PATHSPEC...: tracked or not, unless git ignores them. Each ends with a zero byte.
files() {
    git ls-files -z --cached --others --exclude-standard -- "$@" | sort -zu |
        comm -z -23 - <(git ls-files -z --deleted | sort -z)
}

# digest_of_files PATHSPEC...: of their names and contents.
digest_of_files() {
    files "$@" | xargs -0 sha256sum | digest
}

has_passed() {
    $trust_cache && [[ -f $cache/passed/$1 ]]
}

# record_pass KEY COUNT
record_pass() {
    echo "$2" >"$cache/passed/$1"
}
