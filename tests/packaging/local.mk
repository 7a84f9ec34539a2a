EXTRA_DIST += tests/packaging/abi tests/packaging/abi.sh tests/packaging/installed.sh \
	tests/packaging/installs.sh tests/packaging/manual.sh
EXTRA_DIST += tests/packaging/in_llama.py tests/packaging/released_plugin
TESTS += tests/packaging/manual.sh

if HAVE_VULKAN
check_PROGRAMS += tests/packaging/tiled.test
TESTS += tests/packaging/tiled.test
tests_packaging_tiled_test_SOURCES = tests/packaging/tiled.c tests/support/tap.c
tests_packaging_tiled_test_CPPFLAGS = $(KERNEL_CPPFLAGS)
tests_packaging_tiled_test_LDADD = tools/harness/libharness.la $(KERNEL_LIBS)
endif

installcheck-local:
	$(AM_V_at)export top_srcdir='$(abs_top_srcdir)' top_builddir='$(abs_top_builddir)' \
	  prefix='$(prefix)' relocatable='$(if $(RELOCATABLE_TRUE),,yes)' \
	  bindir='$(bindir)' libdir='$(libdir)' pkgconfigdir='$(pkgconfigdir)' \
	  PKG_CONFIG_PATH='$(PKG_CONFIG_PATH)' QMAT_TEST_PLUGINS='$(PLUGINS)' \
	  QMAT_TEST_ICD='$(QMAT_TEST_ICD)' PYTHON='$(if $(HAVE_PYTHON_TRUE),,$(PYTHON))'; \
	prove --norc --verbose --exec bash $(srcdir)/tests/packaging/installed.sh
