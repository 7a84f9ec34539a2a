if HAVE_COOPMAT
check_LTLIBRARIES += tests/plugins/test-coopmat1.la
tests_plugins_test_coopmat1_la_SOURCES = tests/plugins/coopmat1.c
tests_plugins_test_coopmat1_la_CPPFLAGS = $(KERNEL_CPPFLAGS)
tests_plugins_test_coopmat1_la_LDFLAGS = $(PLUGIN_LDFLAGS) $(SHARED_UNINSTALLED)
tests_plugins_test_coopmat1_la_LIBADD = plugins/vulkan-kernels/libcoopmat.la $(KERNEL_LIBS)
endif
