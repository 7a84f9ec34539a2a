EXTRA_DIST += tests/described/barrier_mutants.sh tests/described/barriers.sh \
	tests/described/ggml.sh tests/described/intel.sh tests/described/planner.py \
	tests/described/vulkan.sh

if PLUGIN_VULKAN_INTEL
TESTS += tests/described/intel.sh
endif

if PLUGIN_VULKAN_GENERIC_SIMT
if PLUGIN_VULKAN_GENERIC_COOPMAT
if PLUGIN_VULKAN_NVIDIA_COOPMAT2
if PLUGIN_VULKAN_INTEL
if GLSLC_INTEGER_DOT
TESTS += tests/described/barriers.sh tests/described/vulkan.sh
if HAVE_GGML_SOURCE
if HAVE_GGML
if PLUGIN_CPU
TESTS += tests/described/ggml.sh
endif
endif
endif

check_LTLIBRARIES += tests/described/driver.la
tests_described_driver_la_SOURCES = \
	tests/described/commands.c tests/described/commands.h tests/described/devices.c \
	tests/described/devices.h tests/described/driver.c
tests_described_driver_la_CPPFLAGS = $(AM_CPPFLAGS) $(VULKAN_CFLAGS)
tests_described_driver_la_LDFLAGS = -module $(SHARED_UNINSTALLED)

check_PROGRAMS += tests/described/record.test
tests_described_record_test_SOURCES = tests/described/record.c tests/described/record.h
tests_described_record_test_LDFLAGS = -export-dynamic
tests_described_record_test_LDADD = tools/harness/libharness.la core/libqmat.la

check_LTLIBRARIES += tests/described/one-pass.la
tests_described_one_pass_la_SOURCES = tests/described/one_pass.c
tests_described_one_pass_la_CPPFLAGS = $(AM_CPPFLAGS) $(VULKAN_CFLAGS)
tests_described_one_pass_la_LDFLAGS = $(PLUGIN_LDFLAGS) $(SHARED_UNINSTALLED)
tests_described_one_pass_la_LIBADD = runtimes/vulkan/libqmat-vulkan.la core/libqmat.la

check_PROGRAMS += tests/described/barriers.test
tests_described_barriers_test_SOURCES = \
	tests/described/barriers.c tests/described/trace.c tests/described/trace.h tests/support/tap.c
tests_described_barriers_test_CPPFLAGS = $(AM_CPPFLAGS) $(VULKAN_CFLAGS)
tests_described_barriers_test_LDFLAGS = -export-dynamic
tests_described_barriers_test_LDADD = core/libqmat.la $(VULKAN_LIBS)
endif
endif
endif
endif
endif
