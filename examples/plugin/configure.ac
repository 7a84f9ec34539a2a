AC_INIT([qmat-example-plugin], [1.0])
AC_CONFIG_SRCDIR([plugin.c])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([build-aux])
AM_INIT_AUTOMAKE([foreign])
AC_PROG_CC
LT_INIT([disable-static])

PKG_CHECK_MODULES([QMAT], [qmat-vulkan])
PKG_CHECK_VAR([plugindir], [qmat], [plugindir])
PKG_CHECK_VAR([shaderdir], [qmat-vulkan], [shaderdir])

AC_ARG_VAR([GLSLC], [shaderc's GLSL compiler])
AC_PATH_PROG([GLSLC], [glslc])
AS_IF([test -z "$GLSLC"], [AC_MSG_ERROR([no shader compiler; install glslc, or set GLSLC])])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
