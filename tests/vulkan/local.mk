# The longest come first, so that parallel runs end together.
SIMT_TESTS = tests/vulkan/simt-shapes.sh tests/vulkan/simt-types.sh tests/vulkan/attention.sh
SIMT_SWEEPS = tests/vulkan/simt-variants.sh tests/vulkan/simt-tiers.sh \
	tests/vulkan/attention-tiers.sh tests/vulkan/quirks.sh
COOPMAT1_TESTS = tests/vulkan/coopmat1-types.sh tests/vulkan/attention-mma.sh
COOPMAT1_SWEEPS = tests/vulkan/coopmat1-shapes.sh tests/vulkan/attention-mma-tiers.sh
VULKAN_RUNTIME_TESTS = tests/vulkan/counters.sh tests/vulkan/runtime.sh tests/vulkan/selection.sh
NODE_TESTS = tests/vulkan/nodes.sh tests/vulkan/fused.sh
NODE_SWEEPS = tests/vulkan/nodes-tiers.sh tests/vulkan/fused-tiers.sh tests/vulkan/fused-experts.sh \
	tests/vulkan/one-wave.sh
EXTRA_DIST += $(NODE_TESTS) $(NODE_SWEEPS)
EXTRA_DIST += $(SIMT_TESTS) $(COOPMAT1_TESTS) $(SIMT_SWEEPS) $(COOPMAT1_SWEEPS) \
	$(VULKAN_RUNTIME_TESTS) tests/vulkan/lavapipe.sh

# Feature tiers and tile variants need many pipelines, so `make check` leaves them to this target.
SWEEPS =
CLEANFILES += sweeps.log $(SWEEPS:.sh=.log) $(SWEEPS:.sh=.trs)
.PHONY: check-sweeps
check-sweeps:
	$(AM_V_at)$(MAKE) $(AM_MAKEFLAGS) check TESTS='$(SWEEPS)' TEST_SUITE_LOG=sweeps.log

if HAVE_COOPMAT
TESTS += $(COOPMAT1_TESTS)
SWEEPS += $(COOPMAT1_SWEEPS)
check_LTLIBRARIES += tests/vulkan/test-coopmat1.la
tests_vulkan_test_coopmat1_la_SOURCES = tests/vulkan/coopmat1.c
tests_vulkan_test_coopmat1_la_CPPFLAGS = $(KERNEL_CPPFLAGS)
tests_vulkan_test_coopmat1_la_LDFLAGS = $(PLUGIN_LDFLAGS) $(SHARED_UNINSTALLED)
tests_vulkan_test_coopmat1_la_LIBADD = shaders/libcoopmat.la $(KERNEL_LIBS)
endif

EXTRA_DIST += tests/vulkan/generic-coopmat.sh
if PLUGIN_VULKAN_GENERIC_COOPMAT
SWEEPS += tests/vulkan/generic-coopmat.sh
endif

if PLUGIN_VULKAN_GENERIC_SIMT
TESTS += $(SIMT_TESTS)
SWEEPS += $(SIMT_SWEEPS)
check_LTLIBRARIES += tests/vulkan/quirks/layer.la
tests_vulkan_quirks_layer_la_SOURCES = \
	tests/vulkan/quirks/layer.c tests/vulkan/quirks/memory.c tests/vulkan/quirks/memory.h \
	tests/vulkan/quirks/rewrite.c tests/vulkan/quirks/rewrite.h
tests_vulkan_quirks_layer_la_CPPFLAGS = $(AM_CPPFLAGS) $(VULKAN_CFLAGS)
tests_vulkan_quirks_layer_la_LDFLAGS = -module $(SHARED_UNINSTALLED)
if PLUGIN_CPU
TESTS += $(NODE_TESTS) $(VULKAN_RUNTIME_TESTS)
SWEEPS += $(NODE_SWEEPS)
check_PROGRAMS += tests/vulkan/builds.test tests/vulkan/counters.test tests/vulkan/host_device.test \
	tests/vulkan/node_views.test tests/vulkan/runtime.test tests/vulkan/waits.test
tests_vulkan_node_views_test_SOURCES = tests/vulkan/node_views.c
tests_vulkan_node_views_test_LDADD = tests/support/libfixture.la -lm
tests_vulkan_builds_test_SOURCES = tests/vulkan/builds.c
tests_vulkan_builds_test_CFLAGS = $(AM_CFLAGS) $(VULKAN_CFLAGS)
tests_vulkan_builds_test_LDFLAGS = -export-dynamic
tests_vulkan_builds_test_LDADD = tests/support/libfixture.la $(VULKAN_LIBS)
tests_vulkan_host_device_test_SOURCES = tests/vulkan/host_device.c
tests_vulkan_host_device_test_CFLAGS = $(AM_CFLAGS) $(VULKAN_CFLAGS)
tests_vulkan_host_device_test_LDADD = tests/support/libfixture.la $(VULKAN_LIBS)
tests_vulkan_counters_test_SOURCES = tests/vulkan/counters.c
tests_vulkan_counters_test_LDADD = tests/support/libfixture.la
tests_vulkan_runtime_test_SOURCES = tests/vulkan/runtime.c
tests_vulkan_runtime_test_LDADD = tests/support/libfixture.la
tests_vulkan_waits_test_SOURCES = tests/vulkan/waits.c
tests_vulkan_waits_test_CFLAGS = $(AM_CFLAGS) $(VULKAN_CFLAGS)
tests_vulkan_waits_test_LDFLAGS = -export-dynamic
tests_vulkan_waits_test_LDADD = tests/support/libfixture.la $(VULKAN_LIBS)
endif
endif
