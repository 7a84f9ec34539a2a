# shellcheck shell=bash disable=SC2034 # stages.sh reads `inputs`
# The default pipelines under AMD's own compiler, which needs no GPU.
inputs=(core runtimes/vulkan 'plugins/vulkan-*' shaders tests/{described,radv,support})

# unpack_backports PACKAGE=VERSION... FOLDER: from the system's own mirror, and apart from its lists.
unpack_backports() (
    local mirror package folder=${*: -1}
    # shellcheck disable=SC2016 # apt expands it
    mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' 'Release: bookworm' | head -n 1)
    mkdir -p "$folder/apt/lists/partial" && cd "$folder/apt" || exit
    echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror bookworm-backports main" >sources.list
    local apt=(apt-get -q -o Dir::Etc::SourceList="$PWD/sources.list" -o Dir::Etc::SourceParts=-
        -o Dir::State::Lists="$PWD/lists" -o Dir::Cache="$PWD")
    "${apt[@]}" update && "${apt[@]}" download "${@:1:$#-1}" || exit
    for package in *.deb; do
        dpkg-deb -x "$package" "$folder" || exit
    done
    rm -r "$folder/apt"
)

stage() {
    local backports=('mesa-vulkan-drivers=25.0.7-2~bpo12+1' libdrm{2,-amdgpu1}'=2.4.123-1~bpo12+1')
    once radv "${backports[*]}" unpack_backports "${backports[@]}"
    export QMAT_TEST_RADV
    QMAT_TEST_RADV=$(echo "${toolchain:?}"/radv/usr/lib/*/libvulkan_radeon.so)
    check_suite "make check-radv" build/radv.log make_in build check-radv
}
