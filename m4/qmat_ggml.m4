# QMAT_GGML
# Finds the installed ggml that bench/compare is timed against.
AC_DEFUN([QMAT_GGML], [
AC_ARG_WITH([ggml],
  [AS_HELP_STRING([--with-ggml=PREFIX],
    [build bench/compare against the ggml, with its Vulkan back end, that is installed in PREFIX])],
  [], [with_ggml=no])
AS_IF([test "$with_ggml" = yes], [with_ggml=/usr])
AS_IF([test "$with_ggml" != no], [
  AS_IF([test "$have_vulkan" = no || test -n "$coopmat_lacks"],
    [AC_MSG_ERROR([--with-ggml needs a Vulkan plugin and cooperative matrices. $coopmat_lacks])])
  AS_IF([test ! -f "$with_ggml/include/ggml-vulkan.h"],
    [AC_MSG_ERROR([--with-ggml: there is no $with_ggml/include/ggml-vulkan.h])])
  AC_SUBST([GGML_CFLAGS], ["-isystem $with_ggml/include"])
  AC_SUBST([GGML_LIBS], ["-L$with_ggml/lib -R$with_ggml/lib -lggml-vulkan -lggml-base"])
])
AM_CONDITIONAL([HAVE_GGML], [test "$with_ggml" != no])
])
