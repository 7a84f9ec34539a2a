# shellcheck shell=bash disable=SC2034 # stages.sh reads `inputs`
# What a packager and a vendor do. tests/packaging/installs.sh has what takes too long for here.
inputs=(. :!docs :!README.md :!bench/results :!.ci/quick)

# The tests themselves have just run, so of those only the quick one on exported symbols is repeated,
# under other flags. `make installcheck`, which this includes, builds the examples, and runs
# llama.cpp 9222 with the example plugin.
distcheck() {
    local llama=(GGML_BACKEND_PATH="$PWD/build/hosts/ggml/.libs/libggml-qmat.so" GGML_DISABLE_VULKAN=1
        LD_PRELOAD="$PWD/build/no-blas.so" GALLIVM_PERF=nopt XDG_CACHE_HOME="${toolchain:?}/cache")
    build_no_blas || return
    QMAT_TEST_LLAMA=${llama[*]} PATH=$toolchain/vulkan/bin:$PATH:${ggml:?}/bin make_in build distcheck \
        DISTCHECK_CONFIGURE_FLAGS="CFLAGS=-O0" \
        TESTS=tests/packaging/symbols.sh check_PROGRAMS= check_LTLIBRARIES= &>build/distcheck.log ||
        { tail -n 80 build/distcheck.log && false; } &&
        grep -E '^ok ' build/distcheck.log && ! grep -i '# SKIP ' build/distcheck.log
}

tarball_has_every_file() {
    ! comm -23 <(git ls-files | grep -v '^\.' | sort) \
        <(tar -tf build/qmat-*.tar.gz | cut -d / -f 2- | sort) | grep .
}

stage() {
    check "make distcheck" distcheck
    check "the tarball has every file" tarball_has_every_file
}
