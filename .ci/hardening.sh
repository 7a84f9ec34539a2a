# shellcheck shell=bash
# The readers under libFuzzer, and the core and two runtimes under ThreadSanitizer.
install_packages clang libclang-rt-dev
tidy_flags+=(-iquote tests)

thread_sanitizer() (
    local options
    eval "options=($(build/config.status --config))"
    # The sanitizer loads the C++ library first, and lavapipe needs one newer than the system's.
    local linking="-Wl,--disable-new-dtags,-rpath,${toolchain:?}/vulkan/lib"
    mkdir -p build-ci/threads && cp -a build/shaders build-ci/threads && cd build-ci/threads &&
        ../../configure "${options[@]}" --without-ggml CFLAGS="-O0 -g1 -fsanitize=thread" \
            LDFLAGS="$linking" >/dev/null &&
        without_passes make --no-print-directory -j"$(nproc)" check-races
)

check "fuzzing the readers" tests/fuzz/run.sh build 1
check "threads under ThreadSanitizer" thread_sanitizer
