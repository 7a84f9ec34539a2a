EXTRA_DIST += tests/radv/compile.sh
CLEANFILES += radv.log tests/radv/compile.log tests/radv/compile.trs

# It needs AMD's driver, in QMAT_TEST_RADV.
.PHONY: check-radv
check-radv:
	$(AM_V_at)$(MAKE) $(AM_MAKEFLAGS) check TESTS=tests/radv/compile.sh TEST_SUITE_LOG=radv.log

if PLUGIN_VULKAN_GENERIC_SIMT
check_PROGRAMS += tests/radv/record.test
tests_radv_record_test_SOURCES = tests/described/record.c tests/described/record.h tests/radv/no_gpu.c
tests_radv_record_test_CFLAGS = $(AM_CFLAGS) $(VULKAN_CFLAGS)
tests_radv_record_test_LDFLAGS = -export-dynamic
tests_radv_record_test_LDADD = tools/harness/libharness.la core/libqmat.la
endif
