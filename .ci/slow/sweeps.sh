# shellcheck shell=bash disable=SC2034 # stages.sh reads `inputs`
# The Vulkan kernels on lower feature tiers and with other tiles, which is mostly compiling.
inputs=(core runtimes/vulkan 'plugins/vulkan-*' shaders tools tests/{support,vulkan})

stage() {
    check_suite "make check-sweeps" build/sweeps.log make_in build check-sweeps
}
