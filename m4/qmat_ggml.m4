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
  AC_SUBST([GGML_BASE_LIBS], ["-L$with_ggml/lib -R$with_ggml/lib -lggml-base"])
  AC_SUBST([GGML_LIBS], ["$GGML_BASE_LIBS -lggml-vulkan"])
])
AM_CONDITIONAL([HAVE_GGML], [test "$with_ggml" != no])
])

# QMAT_GGML_SOURCE
# Finds the headers for hosts/ggml. ggml does not install the one that back ends need.
AC_DEFUN([QMAT_GGML_SOURCE], [
AC_ARG_WITH([ggml-source],
  [AS_HELP_STRING([--with-ggml-source=DIR],
    [build the ggml back end for the llama.cpp or ggml whose source is in DIR])],
  [], [with_ggml_source=no])
AC_ARG_VAR([GGML_VERSION], [the version of ggml that the back end accepts, if not that of its source])
AS_IF([test "$with_ggml_source" != no], [
  qmat_ggml=$with_ggml_source
  AS_IF([test -d "$qmat_ggml/ggml"], [qmat_ggml=$qmat_ggml/ggml])
  AS_IF([test ! -f "$qmat_ggml/src/ggml-backend-impl.h"],
    [AC_MSG_ERROR([--with-ggml-source: there is no $qmat_ggml/src/ggml-backend-impl.h])])
  AC_MSG_CHECKING([for the version of ggml])
  AS_IF([test -z "$GGML_VERSION"],
    [GGML_VERSION=`sed -n 's/^set(GGML_VERSION_[[A-Z]]* \([[0-9]][[0-9]]*\)).*/\1/p' \
      "$qmat_ggml/CMakeLists.txt" | paste -s -d . -`])
  AC_MSG_RESULT([${GGML_VERSION:-unknown}])
  AS_IF([test -z "$GGML_VERSION"],
    [AC_MSG_ERROR([$qmat_ggml/CMakeLists.txt states no version; give it as GGML_VERSION=X.Y.Z])])
  GGML_SOURCE_CFLAGS="-isystem $qmat_ggml/include -isystem $qmat_ggml/src"
  # ggml's API number does not tell which of these it has.
  AS_IF([grep -q ggml_backend_graph_optimize_params "$qmat_ggml/src/ggml-backend-impl.h"],
    [GGML_SOURCE_CFLAGS="$GGML_SOURCE_CFLAGS -DHAVE_GRAPH_OPTIMIZE_PARAMS"])
  AS_IF([grep -q mmap_support "$qmat_ggml/include/ggml-backend.h"],
    [GGML_SOURCE_CFLAGS="$GGML_SOURCE_CFLAGS -DHAVE_MMAP_SUPPORT_CAP"])
  AC_SUBST([GGML_SOURCE_CFLAGS])
])
AM_CONDITIONAL([HAVE_GGML_SOURCE], [test "$with_ggml_source" != no])
])
