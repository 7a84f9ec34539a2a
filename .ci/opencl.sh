# shellcheck shell=bash
# Adreno comes with an Arm processor: the core, cpu and opencl-adreno are built for aarch64, and the
# core's tests run under qemu-user. The qmat command is left out, as it would need cJSON for Arm.

# shellcheck disable=SC2016 # make expands these
aarch64_tests() (
    local qemu="qemu-aarch64 -L /usr/aarch64-linux-gnu"
    # The cpu plugin's own test would take most of the time.
    local tests='$(filter-out tests/cpu/plugin.test,$(core_tests))'
    mkdir -p build/aarch64 && cd build/aarch64 &&
        ../../configure --quiet --host=aarch64-linux-gnu --enable-werror --enable-opencl-adreno \
            PKG_CONFIG=false GLSLC=false CJSON_CFLAGS=' ' CJSON_LIBS=' ' CFLAGS=-O0 >/dev/null &&
        make --no-print-directory -j"$(nproc)" check bin_PROGRAMS= noinst_PROGRAMS= \
            check_LTLIBRARIES=tests/fakes/fake.la check_PROGRAMS="$tests" \
            TESTS="$tests" LOG_COMPILER="./libtool --mode=execute $qemu" &&
        file -L plugins/opencl-adreno/.libs/opencl-adreno.so | grep aarch64
)

# CLBlast is for bench/opencl, which clang-tidy and the later builds then compile.
install_packages gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user file libclblast-dev \
    ocl-icd-opencl-dev
check_suite "the core's tests on aarch64" build/aarch64 aarch64_tests
