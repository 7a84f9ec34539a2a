# No test may see the user's own tuning, or write there.
AM_TESTS_ENVIRONMENT += export QMAT_TUNING_DIR='';

TUNING_TESTS = tests/tuning/test_files.py tests/tuning/test_model.py tests/tuning/test_search.py \
	tests/tuning/test_shapes.py
EXTRA_DIST += $(TUNING_TESTS) tests/tuning/clocked.py tests/tuning/fuzz.c tests/tuning/seed.txt \
	tests/tuning/released.txt

if PLUGIN_CPU
check_LTLIBRARIES += tests/tuning/clocked.la
tests_tuning_clocked_la_SOURCES = tests/tuning/clocked.c tests/tuning/clocked.h \
	tests/tuning/clocked_layers.c
tests_tuning_clocked_la_LDFLAGS = $(PLUGIN_LDFLAGS) $(SHARED_UNINSTALLED)
tests_tuning_clocked_la_LIBADD = plugins/cpu/libcpu.la core/libqmat.la -lm

TESTS += tests/tuning/api.test
check_PROGRAMS += tests/tuning/api.test
tests_tuning_api_test_SOURCES = tests/tuning/api.c
tests_tuning_api_test_CPPFLAGS = $(AM_CPPFLAGS) -DBUILD_DIR='"$(abs_top_builddir)"'
tests_tuning_api_test_LDADD = tests/support/libfixture.la

TESTS += tests/tuning/names.test
check_PROGRAMS += tests/tuning/names.test
tests_tuning_names_test_SOURCES = tests/tuning/names.c
tests_tuning_names_test_CPPFLAGS = $(FIXTURE_CPPFLAGS)
tests_tuning_names_test_LDADD = tests/support/libfixture.la

if HAVE_PYTHON
TESTS += $(TUNING_TESTS)
endif
endif
