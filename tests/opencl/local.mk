include bench/opencl/local.mk

# Sanitizers would see nothing in the first four that the rest does not show them.
OPENCL_KERNEL_TESTS = tests/opencl/types.sh tests/opencl/shapes.sh tests/opencl/nodes.sh \
	tests/opencl/oclgrind.sh
OPENCL_HOST_TESTS = tests/opencl/described.sh tests/opencl/runtime.sh
EXTRA_DIST += $(OPENCL_KERNEL_TESTS) $(OPENCL_HOST_TESTS) tests/opencl/drivers.sh \
	tests/opencl/emulated_halves.cl

# This folder has no .icd file, so no other test sees an OpenCL device.
AM_TESTS_ENVIRONMENT += \
	export OCL_ICD_VENDORS='$(abs_top_srcdir)/tests/opencl'; unset OCL_ICD_FILENAMES OPENCL_LAYERS; \
	export QMAT_TEST_POCL='$(QMAT_TEST_POCL)' QMAT_TEST_OCLGRIND='$(QMAT_TEST_OCLGRIND)'; \
	export QMAT_TEST_POCL_SUBGROUPS='$(QMAT_TEST_POCL_SUBGROUPS)' QMAT_TEST_CLANG='$(QMAT_TEST_CLANG)';

if PLUGIN_OPENCL_ADRENO
if PLUGIN_CPU
TESTS += $(OPENCL_KERNEL_TESTS) $(OPENCL_HOST_TESTS)

check_LTLIBRARIES += tests/opencl/layer.la
tests_opencl_layer_la_SOURCES = tests/opencl/layer.c
tests_opencl_layer_la_CPPFLAGS = $(OPENCL_CPPFLAGS)
tests_opencl_layer_la_LDFLAGS = -module $(SHARED_UNINSTALLED)

check_PROGRAMS += tests/opencl/faults.test tests/opencl/record.test
tests_opencl_faults_test_SOURCES = tests/opencl/faults.c
tests_opencl_faults_test_CPPFLAGS = $(FIXTURE_CPPFLAGS) $(OPENCL_CFLAGS)
tests_opencl_faults_test_LDFLAGS = -export-dynamic
tests_opencl_faults_test_LDADD = tests/faults/libfaults.la
tests_opencl_record_test_SOURCES = tests/described/record.c tests/described/record.h
tests_opencl_record_test_LDFLAGS = -export-dynamic
tests_opencl_record_test_LDADD = tools/harness/libharness.la core/libqmat.la
endif
endif
