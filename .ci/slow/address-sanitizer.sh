# shellcheck shell=bash disable=SC2034 # stages.sh reads `inputs`
# The tests again, under AddressSanitizer and UndefinedBehaviorSanitizer.
inputs=(.ci/leaks.txt core reader runtimes plugins shaders kernels tools examples tests)

stage() {
    export LSAN_OPTIONS=suppressions=$PWD/.ci/leaks.txt:print_suppressions=0
    export UBSAN_OPTIONS=print_stacktrace=1
    # Suppressions go by a library's name, which is lost once the library is unloaded.
    export VK_LOADER_DISABLE_DYNAMIC_LIBRARY_UNLOADING=1
    check "configure" configure_sanitized build-ci/address \
        "-O2 -g -fsanitize=address,undefined -fno-sanitize-recover=all"
    # The tests that are left out differ in shader code, which the sanitizers do not see.
    # tests/described/ covers the C that launches those shaders.
    check_suite "tests" build-ci/address/test-suite.log make_in build-ci/address check \
        COOPMAT1_TESTS= OPENCL_KERNEL_TESTS=
}
