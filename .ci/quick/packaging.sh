# shellcheck shell=bash
# What is promised to programs, plugins and packagers.

every_plugin_has_a_package() {
    diff <(sed -n 's/^PLUGINS = //p' build/Makefile | tr ' ' '\n' | sort) \
        <(sed -n 's/^Package: qmat-plugin-//p' debian/control | sort)
}

stage() {
    check "the ABI is the recorded one" tests/packaging/abi.sh check build
    check "every plugin has a Debian package" every_plugin_has_a_package
    check "the man page is well formed" mandoc -T lint -W warning tools/qmat.1
}
