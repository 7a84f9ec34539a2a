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
	export QMAT_CACHE_DIR='$(abs_top_builddir)/tests/cache'; \
	export QMAT_TEST_ICD='$(QMAT_TEST_ICD)' VK_DRIVER_FILES='$(QMAT_TEST_ICD)'; \
	export VK_ADD_LAYER_PATH='$(QMAT_TEST_LAYERS)'$${VK_ADD_LAYER_PATH:+":$$VK_ADD_LAYER_PATH"};

clean-local:
	rm -rf tests/cache
