# shellcheck shell=bash
# Functions that ./quickstart and .ci/run share. Both work in the top folder of the checkout.

toolchain=$PWD/.toolchain

say() {
    printf '%s\n' "$*" >&2
}

die() {
    say "${0##*/}: $*"
    exit 1
}

have() {
    command -v "$1" >/dev/null
}

# step MESSAGE COMMAND...: shows the command's output only if it fails.
step() {
    local output
    say "$1 ..."
    output=$("${@:2}" 2>&1) || die "this failed: ${*:2}"$'\n'"$(tail -n 40 <<<"$output")"
}

# Of the packages named, prints those that are not installed.
missing_packages() {
    local package
    for package; do
        [[ $(dpkg-query -W -f '${Status}' "$package" 2>/dev/null) == *" installed" ]] ||
            echo "$package"
    done
}

# install_packages NAME...: one that this release does not have is left for configure to report.
install_packages() {
    if ! have apt-get; then
        say "This is not Debian or Ubuntu, so install the equivalents of these yourself: $*"
        return
    fi
    local missing known apt=(env DEBIAN_FRONTEND=noninteractive apt-get -y -q)
    mapfile -t missing < <(missing_packages "$@")
    ((${#missing[@]})) || return 0
    if ((EUID != 0)); then
        if ! have sudo || ! sudo -v; then
            die "as root, run: apt-get install ${missing[*]}"
        fi
        apt=(sudo "${apt[@]}")
    fi
    step "Updating the package lists" "${apt[@]}" update
    mapfile -t known < <(apt-cache show --no-all-versions "${missing[@]}" 2>/dev/null |
        sed -n 's/^Package: //p')
    step "Installing ${known[*]}" "${apt[@]}" install --no-install-recommends "${known[@]}"
}

# once NAME RECIPE COMMAND...: provides $toolchain/NAME. Unless that was already made from this
# recipe, the command runs, and fills the empty folder that it gets as its last argument.
# QMAT_TOOLCHAIN_CACHE names a folder in which checkouts share the results, keyed by recipe.
once() {
    local folder=$toolchain/$1
    if [[ ${QMAT_TOOLCHAIN_CACHE-} ]]; then
        folder=$QMAT_TOOLCHAIN_CACHE/$1-$(sha256sum <<<"$2" | cut -c 1-16)
        mkdir -p "$toolchain" && rm -rf "${toolchain:?}/$1" && ln -s "$folder" "$toolchain/$1"
    fi
    [[ $(cat "$folder/.recipe" 2>/dev/null) != "$(readlink -f "$folder") $2" ]] || return 0
    rm -rf "$folder"
    step "Installing into .toolchain/$1" "${@:3}" "$folder"
    printf '%s\n' "$(readlink -f "$folder") $2" >"$folder/.recipe"
}

# install_conda NAME PACKAGE=VERSION...
install_conda() {
    once "$1" "${*:2}" micromamba create --yes --quiet --override-channels --channel conda-forge \
        --root-prefix "${QMAT_TOOLCHAIN_CACHE:-$toolchain}/micromamba" "${@:2}" --prefix
}
