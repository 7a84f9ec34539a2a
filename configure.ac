AC_PREREQ([2.69])
AC_INIT([qmat], [0.1.0])
AC_CONFIG_SRCDIR([core/include/qmat.h])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([m4])
AC_REQUIRE_AUX_FILE([tap-driver.sh])
AM_INIT_AUTOMAKE([1.16 foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

# Autoconf's checks clear up with "rm -f core ...", and would each complain about our core/ folder.
rm() {
  AS_IF([test "$1 $2" = "-f core"], [shift 2; set -- -f "$@"])
  command rm "$@"
}

AC_PROG_CC
AC_PROG_CXX
AC_PROG_AWK
AM_PROG_AR
LT_INIT([disable-static dlopen])
PKG_PROG_PKG_CONFIG
PKG_INSTALLDIR
QMAT_RELOCATABLE

AC_SEARCH_LIBS([dlopen], [dl])
PKG_CHECK_MODULES([CJSON], [libcjson], [],
  [AC_MSG_ERROR([the qmat command needs cJSON (Debian and Ubuntu: libcjson-dev)])])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat compiler warnings as errors])])
WARNING_CFLAGS="-Wall -Wextra"
AS_IF([test "$enable_werror" = yes], [AS_VAR_APPEND([WARNING_CFLAGS], [" -Werror"])])
AC_SUBST([WARNING_CFLAGS])

# Makefile.am defines this. Naming it here tells Automake that it is no misspelt target's flags.
AC_SUBST([PLUGIN_LDFLAGS])
AM_SUBST_NOTMAKE([PLUGIN_LDFLAGS])

QMAT_VULKAN
QMAT_PLUGIN([cpu], [])
QMAT_PLUGIN([vulkan-generic-simt], [$vulkan_lacks])
QMAT_PLUGIN([vulkan-generic-coopmat], [$coopmat_lacks])
QMAT_PLUGIN([vulkan-nvidia-coopmat2], [$coopmat_lacks])
QMAT_PLUGIN([vulkan-intel], [$coopmat_lacks])
QMAT_OPENCL
AS_CASE([$PLUGINS], [*vulkan*], [have_vulkan=yes], [have_vulkan=no])
AM_CONDITIONAL([HAVE_VULKAN], [test "$have_vulkan" = yes])
AM_CONDITIONAL([HAVE_COOPMAT], [test "$have_vulkan" = yes && test -z "$coopmat_lacks"])
AC_SUBST([glslc_integer_dot])
AM_CONDITIONAL([GLSLC_INTEGER_DOT], [test "$glslc_integer_dot" = yes])

QMAT_TEST_TOOLS
QMAT_GGML
QMAT_GGML_SOURCE

AC_CONFIG_FILES([Makefile core/qmat.pc reader/qmat-gguf.pc runtimes/vulkan/qmat-vulkan.pc
  core/qmat-config.cmake core/qmat-config-version.cmake])
AC_OUTPUT

QMAT_SUMMARY
