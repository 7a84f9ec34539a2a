# shellcheck shell=bash disable=SC2034 # stages.sh reads `inputs`
# The core and the three runtimes under ThreadSanitizer.
inputs=(core runtimes plugins shaders kernels tools/{harness,local.mk}
    tests/{core/threads.c,fakes,stress,support,local.mk})

races() {
    configure_sanitized build-ci/threads "-O0 -g1 -fsanitize=thread" &&
        without_passes make_in build-ci/threads check-races
}

stage() {
    check "threads under ThreadSanitizer" races
}
