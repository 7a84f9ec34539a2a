# The longest come first, so that parallel runs end together.
SIMT_TESTS = \
	tests/plugins/simt-shapes.sh tests/plugins/simt-types.sh tests/plugins/simt-tiers.sh \
	tests/plugins/simt-variants.sh
COOPMAT1_TESTS = tests/plugins/coopmat1-types.sh tests/plugins/coopmat1-shapes.sh
VULKAN_RUNTIME_TESTS = tests/plugins/runtime.sh tests/plugins/selection.sh
EXTRA_DIST += $(SIMT_TESTS) $(COOPMAT1_TESTS) $(VULKAN_RUNTIME_TESTS) tests/plugins/lavapipe.sh

if HAVE_COOPMAT
TESTS += $(COOPMAT1_TESTS)
check_LTLIBRARIES += tests/plugins/test-coopmat1.la
tests_plugins_test_coopmat1_la_SOURCES = tests/plugins/coopmat1.c
tests_plugins_test_coopmat1_la_CPPFLAGS = $(KERNEL_CPPFLAGS)
tests_plugins_test_coopmat1_la_LDFLAGS = $(PLUGIN_LDFLAGS) $(SHARED_UNINSTALLED)
tests_plugins_test_coopmat1_la_LIBADD = plugins/vulkan-kernels/libcoopmat.la $(KERNEL_LIBS)
endif

if PLUGIN_VULKAN_GENERIC_SIMT
TESTS += $(SIMT_TESTS)
if PLUGIN_CPU
TESTS += $(VULKAN_RUNTIME_TESTS)
check_PROGRAMS += tests/plugins/builds.test tests/plugins/host_device.test \
	tests/plugins/runtime.test tests/plugins/waits.test
tests_plugins_builds_test_SOURCES = tests/plugins/builds.c
tests_plugins_builds_test_CFLAGS = $(AM_CFLAGS) $(VULKAN_CFLAGS)
tests_plugins_builds_test_LDFLAGS = -export-dynamic
tests_plugins_builds_test_LDADD = tests/libfixture.la $(VULKAN_LIBS)
tests_plugins_host_device_test_SOURCES = tests/plugins/host_device.c
tests_plugins_host_device_test_CFLAGS = $(AM_CFLAGS) $(VULKAN_CFLAGS)
tests_plugins_host_device_test_LDADD = tests/libfixture.la $(VULKAN_LIBS)
tests_plugins_runtime_test_SOURCES = tests/plugins/runtime.c
tests_plugins_runtime_test_LDADD = tests/libfixture.la
tests_plugins_waits_test_SOURCES = tests/plugins/waits.c
tests_plugins_waits_test_CFLAGS = $(AM_CFLAGS) $(VULKAN_CFLAGS)
tests_plugins_waits_test_LDFLAGS = -export-dynamic
tests_plugins_waits_test_LDADD = tests/libfixture.la $(VULKAN_LIBS)
endif
endif
