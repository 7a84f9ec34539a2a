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

EXTRA_DIST += tests/check.sh tests/example.sh tests/soak.sh tests/symbols.sh tests/tap.sh \
	tests/fuzz/fuzz.h tests/fuzz/gguf.c tests/fuzz/npy.c tests/fuzz/run.sh tests/fuzz/seeds.py
TESTS += tests/headers.test tests/symbols.sh

check_PROGRAMS += tests/headers.test
tests_headers_test_SOURCES = tests/headers.cc
tests_headers_test_CXXFLAGS = $(AM_CXXFLAGS) -pedantic
tests_headers_test_LDADD = core/libqmat.la
if HAVE_VULKAN
tests_headers_test_CXXFLAGS += -DHAVE_VULKAN $(VULKAN_CFLAGS)
endif

FIXTURE_CPPFLAGS = $(AM_CPPFLAGS) -iquote $(top_srcdir)/tests -DBUILD_DIR='"$(abs_top_builddir)"'

if PLUGIN_CPU
check_LTLIBRARIES += tests/fakes/libfakes.la tests/fakes/fake.la tests/libfixture.la

tests_fakes_libfakes_la_SOURCES = \
	tests/fakes/fakes.c tests/fakes/fakes.h tests/fakes/flaws.c tests/fakes/flaws.h
tests_fakes_libfakes_la_CPPFLAGS = $(AM_CPPFLAGS) -iquote $(top_srcdir)/plugins/cpu
tests_fakes_libfakes_la_LDFLAGS = $(SHARED_UNINSTALLED)
tests_fakes_libfakes_la_LIBADD = plugins/cpu/libcpu.la tools/libworkload.la core/libqmat.la

tests_fakes_fake_la_SOURCES = tests/fakes/entry.c
tests_fakes_fake_la_LDFLAGS = $(PLUGIN_LDFLAGS) $(SHARED_UNINSTALLED)
tests_fakes_fake_la_LIBADD = tests/fakes/libfakes.la

tests_libfixture_la_SOURCES = tests/fixture.c tests/fixture.h tests/tap.c tests/tap.h
tests_libfixture_la_CPPFLAGS = $(FIXTURE_CPPFLAGS)
tests_libfixture_la_LIBADD = tools/libworkload.la tests/fakes/libfakes.la core/libqmat.la

core_tests = \
	tests/arguments.test tests/caches.test tests/cpu.test tests/devices.test tests/lists.test \
	tests/loader.test tests/selection.test tests/struct_sizes.test tests/threads.test
check_PROGRAMS += $(core_tests) tests/soak.test
TESTS += tests/check.sh tests/example.sh tests/soak.sh $(core_tests)

tests_arguments_test_SOURCES = tests/arguments.c
tests_arguments_test_LDADD = tests/libfixture.la
tests_caches_test_SOURCES = tests/caches.c
tests_caches_test_CPPFLAGS = $(FIXTURE_CPPFLAGS)
tests_caches_test_LDADD = tests/libfixture.la
tests_cpu_test_SOURCES = tests/cpu.c
tests_cpu_test_LDADD = tests/libfixture.la
tests_devices_test_SOURCES = tests/devices.c
tests_devices_test_LDADD = tests/libfixture.la
tests_lists_test_SOURCES = tests/lists.c
tests_lists_test_LDADD = tests/libfixture.la
tests_loader_test_SOURCES = tests/loader.c
tests_loader_test_LDADD = tests/libfixture.la
tests_selection_test_SOURCES = tests/selection.c
tests_selection_test_LDADD = tests/libfixture.la
tests_soak_test_SOURCES = tests/soak.c
tests_soak_test_LDADD = tests/libfixture.la
tests_struct_sizes_test_SOURCES = tests/struct_sizes.c
tests_struct_sizes_test_LDADD = tests/libfixture.la
tests_threads_test_SOURCES = tests/threads.c
tests_threads_test_LDADD = tests/libfixture.la
endif

include tests/faults/local.mk

# For a build with CFLAGS=-fsanitize=thread.
EXTRA_DIST += tests/races.sh
.PHONY: check-races
check-races: $(BUILT_SOURCES)
	$(AM_V_at)$(MAKE) $(AM_MAKEFLAGS) plugins/cpu/cpu.la plugins/vulkan-generic-simt/vulkan-generic-simt.la \
		plugins/opencl-adreno/opencl-adreno.la tests/soak.test tests/threads.test
	$(AM_V_at)$(AM_TESTS_ENVIRONMENT) bash $(top_srcdir)/tests/races.sh
