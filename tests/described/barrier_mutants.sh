#!/usr/bin/env bash
# barrier_mutants.sh BUILD-FOLDER: shows that barriers.sh fails if any one barrier call is deleted,
# or any one bit of an access mask. It prints TAP, and exits with 0 only if every mutant is caught.
#
# It builds a copy of the sources without Libtool and without optimisation, so that a mutant costs
# one small compilation and one link. The build folder only supplies its flags and its shaders.
set -euo pipefail
shopt -s globstar

build=$(realpath "${1:?usage: $0 BUILD-FOLDER}")
source_dir=$(realpath "$(dirname "$0")/../..")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
cp -r "$source_dir"/{core,plugins,runtimes,shaders,tests} .
mkdir -p plugin_path tests/described/.libs

configured() {
    sed -n "s/^$1 = //p" "$build/Makefile"
}

cat >Makefile <<EOF
CC = $(configured CC)
CPPFLAGS = -D_GNU_SOURCE -DHAVE_INT8_SHADERS -DPACKAGE_VERSION='""' -DQMAT_PLUGIN_DIR='""' \
    -Icore/include -Iruntimes/vulkan/include -iquote . -iquote $build $(configured VULKAN_CFLAGS)
CFLAGS = -std=c11 -pthread -fPIC -fvisibility=hidden -w '-DDELETED(...)=0'
LDLIBS = -pthread -lm $(configured LIBS) $(configured LDFLAGS) $(configured VULKAN_LIBS)
objects = \$(patsubst %.c,%.o,\$(shell find \$1 -name '*.c'))
kernels = \$(call objects,shaders) libvk.so libcore.so
described = \$(addprefix tests/described/,\$1)

all: plugin_path/generic.so plugin_path/nvidia.so \
    \$(call described,barriers.test .libs/driver.so .libs/one-pass.so)
libcore.so: \$(call objects,core)
libvk.so: \$(call objects,runtimes/vulkan) shaders/format/tiling.o libcore.so
plugin_path/generic.so: \$(call objects,plugins/vulkan-generic-simt) \$(kernels)
plugin_path/nvidia.so: \$(call objects,plugins/vulkan-nvidia-coopmat2) \$(kernels)
tests/described/.libs/one-pass.so: tests/described/one_pass.o libvk.so libcore.so
tests/described/.libs/driver.so: \$(call described,commands.o devices.o driver.o)
%.so:
	\$(CC) -shared -o \$@ \$^ -Wl,-rpath,$work \$(LDLIBS)
tests/described/barriers.test: \$(call described,barriers.o trace.o) tests/support/tap.o libcore.so
	\$(CC) -rdynamic -o \$@ \$^ -Wl,-rpath,$work \$(LDLIBS)
EOF

# Builds, and leaves the test's output in `log`. A mutant that does not compile ends the script.
run_test() {
    MAKEFLAGS="" make -s -j"$(nproc)" >&2 || exit
    top_builddir=$work QMAT_PLUGIN_PATH=$work/plugin_path bash tests/described/barriers.sh &>log
}

run_test || { cat log && echo "Bail out! The test fails without a mutation." && exit 1; }
echo "ok 1 - the control passes all $(grep -c '^ok ' log) points"
points=1 survivors=0

# mutate PATTERN REPLACEMENT: one mutant for each match in a statement. Only indented lines count,
# which leaves out the definitions of functions.
mutate() {
    local file line match nth failures place previous="" found=0
    while IFS=: read -r file line match; do
        [[ $(sed -n "${line}p" "$file") =~ ^\ +[^\ /*] ]] || continue
        place=$file:$line
        [[ $place == "$previous" ]] || nth=0
        previous=$place nth=$((nth + 1)) found=$((found + 1)) points=$((points + 1))

        sed -Ei.original "${line}s/$1/$2/$nth" "$file"
        run_test || true
        mv "$file.original" "$file" && touch "$file"

        # A crash proves nothing: the test has to reach its end, and object to a sequence.
        if failures=$(grep -c '^not ok ' log) && grep -q '^1\.\.' log; then
            echo "ok $points - $place without ${match%(}: $failures points fail"
        else
            echo "not ok $points - $place without ${match%(}: not caught"
            survivors=$((survivors + 1))
        fi
    done < <(grep -HnoE "$1" {core,runtimes/vulkan,shaders,plugins/vulkan-*}/**/*.c)
    ((found > 0)) || { echo "Bail out! Nothing matches $1" && exit 1; }
}

mutate '[[:alnum:]_.>-]*[Bb]arrier[[:alnum:]_]*\(' 'DELETED('
mutate 'VK_ACCESS_[[:alnum:]_]+' 0
echo "1..$points"
((survivors == 0))
