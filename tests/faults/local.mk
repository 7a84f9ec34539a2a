EXTRA_DIST += tests/faults/vulkan.sh

if PLUGIN_CPU
check_LTLIBRARIES += tests/faults/libfaults.la
tests_faults_libfaults_la_SOURCES = \
	tests/faults/heap.c tests/faults/heap.h tests/faults/interpose.h tests/faults/session.c \
	tests/faults/layer.c tests/faults/layer.h tests/faults/session.h tests/faults/sites.c tests/faults/sites.h
tests_faults_libfaults_la_CPPFLAGS = $(FIXTURE_CPPFLAGS)
tests_faults_libfaults_la_LIBADD = tests/support/libfixture.la

check_PROGRAMS += tests/faults/host.test
TESTS += tests/faults/host.test
tests_faults_host_test_SOURCES = tests/faults/host.c
tests_faults_host_test_CPPFLAGS = $(FIXTURE_CPPFLAGS)
tests_faults_host_test_LDFLAGS = -export-dynamic
tests_faults_host_test_LDADD = tests/faults/libfaults.la

if PLUGIN_VULKAN_GENERIC_SIMT
check_PROGRAMS += tests/faults/vulkan.test
TESTS += tests/faults/vulkan.sh
tests_faults_vulkan_test_SOURCES = tests/faults/vulkan.c
tests_faults_vulkan_test_CPPFLAGS = $(FIXTURE_CPPFLAGS) $(VULKAN_CFLAGS)
tests_faults_vulkan_test_LDFLAGS = -export-dynamic
tests_faults_vulkan_test_LDADD = tests/faults/libfaults.la $(VULKAN_LIBS)
endif
endif
