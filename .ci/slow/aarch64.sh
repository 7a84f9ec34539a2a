# shellcheck shell=bash disable=SC2034 # stages.sh reads `inputs`
# Adreno comes with an Arm processor: the core, cpu and opencl-adreno are built for aarch64, and the
# core's tests run under qemu-user. The qmat command is left out, as it would need cJSON for Arm.
inputs=(core runtimes/{cpu,opencl} plugins/{cpu,opencl-adreno} kernels tools/{harness,local.mk}
    tests/{core,cpu,fakes,support,local.mk})

# shellcheck disable=SC2016 # make expands these
aarch64_tests() (
    local qemu="qemu-aarch64 -L /usr/aarch64-linux-gnu"
    # The cpu plugin's own test would take most of the time.
    local tests='$(filter-out tests/cpu/plugin.test,$(core_tests))'
    mkdir -p build-ci/aarch64 && cd build-ci/aarch64 &&
        ../../configure --quiet --host=aarch64-linux-gnu --enable-werror --enable-opencl-adreno \
            PKG_CONFIG=false GLSLC=false CJSON_CFLAGS=' ' CJSON_LIBS=' ' CFLAGS=-O0 >/dev/null &&
        make_in . check bin_PROGRAMS= noinst_PROGRAMS= \
            check_LTLIBRARIES=tests/fakes/fake.la check_PROGRAMS="$tests" \
            TESTS="$tests" LOG_COMPILER="./libtool --mode=execute $qemu" &&
        file -L plugins/opencl-adreno/.libs/opencl-adreno.so | grep aarch64
)

stage() {
    check_suite "the core's tests on aarch64" build-ci/aarch64/test-suite.log aarch64_tests
}
