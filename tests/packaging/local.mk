EXTRA_DIST += tests/packaging/abi tests/packaging/abi.sh tests/packaging/installed.sh \
	tests/packaging/installs.sh tests/packaging/manual.sh
TESTS += tests/packaging/manual.sh

installcheck-local:
	$(AM_V_at)export top_srcdir='$(abs_top_srcdir)' top_builddir='$(abs_top_builddir)' \
	  prefix='$(prefix)' relocatable='$(if $(RELOCATABLE_TRUE),,yes)' \
	  bindir='$(bindir)' libdir='$(libdir)' pkgconfigdir='$(pkgconfigdir)' \
	  PKG_CONFIG_PATH='$(PKG_CONFIG_PATH)' QMAT_TEST_PLUGINS='$(PLUGINS)' \
	  QMAT_TEST_ICD='$(QMAT_TEST_ICD)' PYTHON='$(if $(HAVE_PYTHON_TRUE),,$(PYTHON))'; \
	prove --norc --verbose --exec bash $(srcdir)/tests/packaging/installed.sh
