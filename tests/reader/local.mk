EXTRA_DIST += tests/reader/api.sh tests/reader/write_files.py

if HAVE_PYTHON
if PLUGIN_CPU
AM_TESTS_ENVIRONMENT += export QMAT_TEST_PYTHON='$(PYTHON)';
TESTS += tests/reader/api.sh
check_PROGRAMS += tests/reader/api.test
tests_reader_api_test_SOURCES = tests/reader/api.c
tests_reader_api_test_CPPFLAGS = $(READER_CPPFLAGS)
tests_reader_api_test_LDADD = tests/support/libfixture.la reader/libqmat-gguf.la
endif
endif
