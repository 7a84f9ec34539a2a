# shellcheck shell=bash
# The readers under libFuzzer, and the core and three runtimes under ThreadSanitizer.
install_packages clang libclang-rt-dev
tidy_flags+=(-iquote tests)

thread_sanitizer() {
    configure_sanitized build-ci/threads "-O0 -g1 -fsanitize=thread" &&
        without_passes make -C build-ci/threads --no-print-directory -j"$(nproc)" check-races
}

check "fuzzing the readers" tests/fuzz/run.sh build 1
check "threads under ThreadSanitizer" thread_sanitizer
