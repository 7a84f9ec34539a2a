# QMAT_PLUGIN(NAME, LACKS)
# Gives plugins/NAME the switch --enable-NAME=yes|no|auto and the conditional PLUGIN_NAME. LACKS is
# shell text: empty if the plugin can be built here, or else what is missing and how to get it.
AC_DEFUN([QMAT_PLUGIN], [
AC_ARG_ENABLE([$1],
  [AS_HELP_STRING([--enable-$1], [build this plugin: yes, no or auto @<:@auto@:>@])],
  [qmat_wanted=$enableval], [qmat_wanted=auto])
qmat_lacks="$2"
AS_CASE([$qmat_wanted],
  [yes], [AS_IF([test -n "$qmat_lacks"], [AC_MSG_ERROR([cannot build $1: $qmat_lacks])])],
  [no], [qmat_lacks="switched off; configure with --enable-$1 to build it"],
  [auto], [],
  [AC_MSG_ERROR([--enable-$1 takes yes, no or auto, not "$qmat_wanted"])])
AS_IF([test -z "$qmat_lacks"], [
  PLUGINS="${PLUGINS:+$PLUGINS }$1"
  BUILT_PLUGIN_PATH="${BUILT_PLUGIN_PATH:+$BUILT_PLUGIN_PATH:}\$(abs_top_builddir)/plugins/$1/$objdir"
], [QMAT_LEFT_OUT([plugin $1], [$qmat_lacks])])
AM_CONDITIONAL([PLUGIN_]m4_translit([$1], [-a-z], [_A-Z]), [test -z "$qmat_lacks"])
AC_SUBST([PLUGINS])
AC_SUBST([BUILT_PLUGIN_PATH])
])

# QMAT_LEFT_OUT(WHAT, WHY)
AC_DEFUN([QMAT_LEFT_OUT], [AS_VAR_APPEND([qmat_left_out], ["${as_nl}  left out: $1${as_nl}    $2"])])

# QMAT_SUMMARY
AC_DEFUN([QMAT_SUMMARY],
  [AS_ECHO(["${as_nl}qmat $PACKAGE_VERSION${as_nl}  plugins: ${PLUGINS:-none}$qmat_left_out"])])
