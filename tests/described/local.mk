EXTRA_DIST += tests/described/intel.sh tests/described/vulkan.sh

if PLUGIN_VULKAN_INTEL
TESTS += tests/described/intel.sh
endif

if PLUGIN_VULKAN_GENERIC_SIMT
if PLUGIN_VULKAN_NVIDIA_COOPMAT2
if PLUGIN_VULKAN_INTEL
if GLSLC_INTEGER_DOT
TESTS += tests/described/vulkan.sh

check_LTLIBRARIES += tests/described/driver.la
tests_described_driver_la_SOURCES = \
	tests/described/devices.c tests/described/devices.h tests/described/driver.c
tests_described_driver_la_CPPFLAGS = $(AM_CPPFLAGS) $(VULKAN_CFLAGS)
tests_described_driver_la_LDFLAGS = -module $(SHARED_UNINSTALLED)

check_PROGRAMS += tests/described/record.test
tests_described_record_test_SOURCES = tests/described/record.c tests/described/record.h
tests_described_record_test_LDFLAGS = -export-dynamic
tests_described_record_test_LDADD = tools/harness/libharness.la core/libqmat.la
endif
endif
endif
endif
