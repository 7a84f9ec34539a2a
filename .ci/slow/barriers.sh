# shellcheck shell=bash disable=SC2034 # stages.sh reads `inputs`
# Deleting any one barrier call must fail a test.
inputs=(core runtimes/vulkan 'plugins/vulkan-*' shaders tools/harness tests/{described,support})

stage() {
    check "every deleted barrier is caught" tests/described/barrier_mutants.sh build
}
