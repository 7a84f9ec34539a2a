ACLOCAL_AMFLAGS = -I m4

# Project flags are kept out of CFLAGS and LDFLAGS, which are the packager's to replace.
AM_CPPFLAGS = -D_GNU_SOURCE -I$(top_srcdir)/core/include -I$(top_srcdir)/runtimes/vulkan/include \
	-iquote $(top_srcdir) -iquote $(top_builddir)
AM_CFLAGS = -std=c11 -pthread -fvisibility=hidden $(WARNING_CFLAGS)
AM_CXXFLAGS = -std=c++11 -pthread $(WARNING_CFLAGS)

# $(call FIND_LIBRARIES_AT,PATH): PATH leads to $(libdir) from where the file is installed.
if RELOCATABLE
FIND_LIBRARIES_AT = -Wl,-rpath,'$$ORIGIN/$(1)'
endif

plugindir = $(libdir)/qmat
PLUGIN_LDFLAGS = -module -avoid-version -no-undefined -export-symbols-regex '^qmat_plugin_entry$$' \
	$(call FIND_LIBRARIES_AT,..)
# Without this, Libtool makes a static archive of a library that is never installed.
SHARED_UNINSTALLED = -avoid-version -no-undefined -rpath /nowhere

bin_PROGRAMS =
noinst_PROGRAMS =
check_PROGRAMS =
lib_LTLIBRARIES =
noinst_LTLIBRARIES =
plugin_LTLIBRARIES =
check_LTLIBRARIES =
include_HEADERS =
pkgconfig_DATA =
TESTS =
BUILT_SOURCES =
CLEANFILES =
EXTRA_DIST = LICENSE README.md build-aux/llama.cmake build-aux/llama.sh build-aux/requirements.txt \
	build-aux/setup.sh debian docs mypy.ini quickstart ruff.toml
dist_man_MANS = tools/qmat.1

# The tarball is built with the libraries and test tools of this build, and with no shader compiler.
AM_DISTCHECK_CONFIGURE_FLAGS = GLSLC=false \
	$(foreach name,$(DISTCHECK_VARIABLES),$(name)='$($(name))')
DISTCHECK_VARIABLES = LDFLAGS OPENCL_CFLAGS PKG_CONFIG_PATH PYTHON QMAT_TEST_CLANG QMAT_TEST_ICD \
	QMAT_TEST_LAYERS QMAT_TEST_OCLGRIND QMAT_TEST_POCL QMAT_TEST_POCL_SUBGROUPS

include core/local.mk
include reader/local.mk
include shaders/local.mk
include shaders/common/local.mk
include shaders/mul_mat/local.mk
include shaders/attention/local.mk
include shaders/node/local.mk
include shaders/copy/local.mk
include shaders/elementwise/local.mk
include shaders/norm/local.mk
include shaders/rope/local.mk
include shaders/softmax/local.mk
include shaders/add_id/local.mk
include shaders/weighted_sum/local.mk
include shaders/recurrence/local.mk
include shaders/reduce/local.mk
include shaders/router/local.mk
include shaders/ssm_conv/local.mk
include kernels/local.mk
include runtimes/cpu/local.mk
include runtimes/opencl/local.mk
include runtimes/vulkan/local.mk
include plugins/cpu/local.mk
include plugins/vulkan-generic-simt/local.mk
include plugins/vulkan-nvidia-coopmat2/local.mk
include plugins/vulkan-intel/local.mk
include plugins/vulkan-generic-coopmat/local.mk
include plugins/opencl-adreno/local.mk
include tools/local.mk
include hosts/ggml/local.mk
include examples/local.mk
include python/local.mk
include tests/local.mk
include tests/cli/local.mk
include tests/reader/local.mk
include tests/vulkan/local.mk
include tests/opencl/local.mk
include tests/tuning/local.mk
include tests/described/local.mk
include tests/ggml/local.mk
include tests/packaging/local.mk
include bench/local.mk
