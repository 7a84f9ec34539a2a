TAP_DRIVER = env AM_TAP_AWK='$(AWK)' $(SHELL) $(top_srcdir)/build-aux/tap-driver.sh
TEST_EXTENSIONS = .sh .py
LOG_DRIVER = $(TAP_DRIVER)
SH_LOG_DRIVER = $(TAP_DRIVER)
SH_LOG_COMPILER = bash
PY_LOG_DRIVER = $(TAP_DRIVER)
PY_LOG_COMPILER = $(PYTHON)

# Tests see the built plugins and lavapipe alone, whatever the user's shell has chosen.
AM_TESTS_ENVIRONMENT = \
	unset QMAT_DEVICE QMAT_PLUGIN QMAT_SETTINGS; \
	export top_srcdir='$(abs_top_srcdir)' top_builddir='$(abs_top_builddir)'; \
	export PATH='$(abs_top_builddir)/tools':"$$PATH" PYTHONDONTWRITEBYTECODE=1; \
	export QMAT_PLUGIN_PATH='$(BUILT_PLUGIN_PATH)' QMAT_TEST_PLUGINS='$(PLUGINS)'; \
	export QMAT_TEST_INTEGER_DOT='$(glslc_integer_dot)'; \
	export QMAT_CACHE_DIR='$(abs_top_builddir)/tests/cache'; \
	export QMAT_TEST_ICD='$(QMAT_TEST_ICD)' VK_DRIVER_FILES='$(QMAT_TEST_ICD)'; \
	export VK_ADD_LAYER_PATH='$(QMAT_TEST_LAYERS)'$${VK_ADD_LAYER_PATH:+":$$VK_ADD_LAYER_PATH"};

clean-local:
	rm -rf tests/cache tests/scratch-*

EXTRA_DIST += tests/cpu/check.sh tests/packaging/example.sh tests/stress/soak.sh tests/packaging/symbols.sh tests/support/tap.sh \
	tests/fuzz/fuzz.h tests/fuzz/gguf.c tests/fuzz/npy.c tests/fuzz/run.sh tests/fuzz/seeds.py
EXTRA_DIST += tests/models/activations.py tests/models/forward.py
TESTS += tests/packaging/headers.test tests/packaging/symbols.sh

check_PROGRAMS += tests/packaging/headers.test
tests_packaging_headers_test_SOURCES = tests/packaging/headers.cc
tests_packaging_headers_test_CXXFLAGS = $(AM_CXXFLAGS) -pedantic
tests_packaging_headers_test_CPPFLAGS = $(READER_CPPFLAGS)
tests_packaging_headers_test_LDADD = reader/libqmat-gguf.la core/libqmat.la
if HAVE_VULKAN
tests_packaging_headers_test_CXXFLAGS += -DHAVE_VULKAN $(VULKAN_CFLAGS)
endif

FIXTURE_CPPFLAGS = $(AM_CPPFLAGS) -DBUILD_DIR='"$(abs_top_builddir)"'

if PLUGIN_CPU
check_LTLIBRARIES += tests/fakes/libfakes.la tests/fakes/fake.la tests/support/libfixture.la

tests_fakes_libfakes_la_SOURCES = \
	tests/fakes/fakes.c tests/fakes/fakes.h tests/fakes/flaws.c tests/fakes/flaws.h
tests_fakes_libfakes_la_LDFLAGS = $(SHARED_UNINSTALLED)
tests_fakes_libfakes_la_LIBADD = plugins/cpu/libcpu.la tools/harness/libharness.la core/libqmat.la

tests_fakes_fake_la_SOURCES = tests/fakes/entry.c
tests_fakes_fake_la_LDFLAGS = $(PLUGIN_LDFLAGS) $(SHARED_UNINSTALLED)
tests_fakes_fake_la_LIBADD = tests/fakes/libfakes.la

tests_support_libfixture_la_SOURCES = tests/support/fixture.c tests/support/fixture.h tests/support/tap.c tests/support/tap.h
tests_support_libfixture_la_CPPFLAGS = $(FIXTURE_CPPFLAGS)
tests_support_libfixture_la_LIBADD = tools/harness/libharness.la tests/fakes/libfakes.la core/libqmat.la

core_tests = \
	tests/core/arguments.test tests/core/caches.test tests/cpu/plugin.test tests/core/devices.test tests/core/lists.test \
	tests/core/fused.test tests/core/known_answers.test tests/core/loader.test \
	tests/core/memory.test tests/core/nodes.test tests/core/pack.test tests/core/half_types.test \
	tests/core/partial.test tests/core/experts.test \
	tests/core/selection.test tests/core/struct_sizes.test tests/core/threads.test
check_PROGRAMS += $(core_tests) tests/core/fork.test tests/core/scaling.test tests/stress/soak.test
TESTS += tests/cpu/check.sh tests/packaging/example.sh tests/stress/soak.sh $(core_tests) \
	tests/core/fork.test tests/core/scaling.test

tests_core_arguments_test_SOURCES = tests/core/arguments.c
tests_core_arguments_test_LDADD = tests/support/libfixture.la
tests_core_caches_test_SOURCES = tests/core/caches.c
tests_core_caches_test_CPPFLAGS = $(FIXTURE_CPPFLAGS)
tests_core_caches_test_LDADD = tests/support/libfixture.la
tests_cpu_plugin_test_SOURCES = tests/cpu/plugin.c
tests_cpu_plugin_test_LDADD = tests/support/libfixture.la
tests_core_devices_test_SOURCES = tests/core/devices.c
tests_core_devices_test_LDADD = tests/support/libfixture.la
tests_core_fused_test_SOURCES = tests/core/fused.c
tests_core_fused_test_LDADD = tests/support/libfixture.la
tests_core_experts_test_SOURCES = tests/core/experts.c
tests_core_experts_test_LDADD = tests/support/libfixture.la
tests_core_fork_test_SOURCES = tests/core/fork.c
tests_core_fork_test_LDADD = tests/support/libfixture.la
tests_core_half_types_test_SOURCES = tests/core/half_types.c
tests_core_half_types_test_LDADD = tests/support/libfixture.la
tests_core_pack_test_SOURCES = tests/core/pack.c
tests_core_pack_test_LDADD = tests/support/libfixture.la
tests_core_known_answers_test_SOURCES = tests/core/known_answers.c
tests_core_known_answers_test_LDADD = tests/support/libfixture.la
tests_core_lists_test_SOURCES = tests/core/lists.c
tests_core_lists_test_LDADD = tests/support/libfixture.la
tests_core_loader_test_SOURCES = tests/core/loader.c
tests_core_loader_test_LDADD = tests/support/libfixture.la
tests_core_memory_test_SOURCES = tests/core/memory.c
tests_core_memory_test_LDADD = tests/support/libfixture.la
tests_core_nodes_test_SOURCES = tests/core/nodes.c
tests_core_nodes_test_LDADD = tests/support/libfixture.la
tests_core_partial_test_SOURCES = tests/core/partial.c
tests_core_partial_test_LDADD = tests/support/libfixture.la
tests_core_scaling_test_SOURCES = tests/core/scaling.c
tests_core_scaling_test_LDADD = tests/support/libfixture.la
tests_core_selection_test_SOURCES = tests/core/selection.c
tests_core_selection_test_LDADD = tests/support/libfixture.la
tests_stress_soak_test_SOURCES = tests/stress/soak.c
tests_stress_soak_test_LDADD = tests/support/libfixture.la
tests_core_struct_sizes_test_SOURCES = tests/core/struct_sizes.c
tests_core_struct_sizes_test_LDADD = tests/support/libfixture.la
tests_core_threads_test_SOURCES = tests/core/threads.c
tests_core_threads_test_LDADD = tests/support/libfixture.la
endif

include tests/faults/local.mk
include tests/radv/local.mk

# For a build with CFLAGS=-fsanitize=thread.
EXTRA_DIST += tests/stress/races.sh
.PHONY: check-races
check-races: $(BUILT_SOURCES)
	$(AM_V_at)$(MAKE) $(AM_MAKEFLAGS) plugins/cpu/cpu.la plugins/vulkan-generic-simt/vulkan-generic-simt.la \
		plugins/opencl-adreno/opencl-adreno.la tests/stress/soak.test tests/core/threads.test
	$(AM_V_at)$(AM_TESTS_ENVIRONMENT) bash $(top_srcdir)/tests/stress/races.sh
