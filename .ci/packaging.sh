# shellcheck shell=bash
# What a packager and a vendor do. tests/packaging/installs.sh has what takes too long for here.

# The tests themselves have just run, so of those only the quick one on exported symbols is repeated,
# under other flags. `make installcheck`, which this includes, builds the examples.
distcheck() {
    PATH=${toolchain:?}/vulkan/bin:$PATH make -C build -j"$(nproc)" distcheck \
        DISTCHECK_CONFIGURE_FLAGS="CFLAGS=-O0" \
        TESTS=tests/packaging/symbols.sh check_PROGRAMS= check_LTLIBRARIES= &>build/distcheck.log ||
        { tail -n 80 build/distcheck.log && false; } &&
        grep -E '^ok ' build/distcheck.log && ! grep -i '# SKIP ' build/distcheck.log
}

tarball_has_every_file() {
    ! comm -23 <(git ls-files | grep -v '^\.' | sort) \
        <(tar -tf build/qmat-*.tar.gz | cut -d / -f 2- | sort) | grep .
}

every_plugin_has_a_package() {
    diff <(sed -n 's/^PLUGINS = //p' build/Makefile | tr ' ' '\n' | sort) \
        <(sed -n 's/^Package: qmat-plugin-//p' debian/control | sort)
}

# For clang-tidy, which reads the example's source too.
"${toolchain:?}/vulkan/bin/glslc" --target-env=vulkan1.2 -mfmt=num -o build/q4_0.inc examples/plugin/q4_0.comp

install_packages abigail-tools mandoc
check "the ABI is the recorded one" tests/packaging/abi.sh check build
check "make distcheck" distcheck
check "the tarball has every file" tarball_has_every_file
check "every plugin has a Debian package" every_plugin_has_a_package
check "the man page is well formed" mandoc -T lint -W warning tools/qmat.1
