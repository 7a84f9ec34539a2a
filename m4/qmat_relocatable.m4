# QMAT_RELOCATABLE
# Gives the paths from one installed folder to another, so that the installed tree can be moved.
AC_DEFUN([QMAT_RELOCATABLE], [
AC_ARG_ENABLE([relocatable],
  [AS_HELP_STRING([--disable-relocatable],
    [no relative run paths or pkg-config prefixes, as for a distribution's packages])])

# qmat_relative FROM TO, where both may name the variables of the installation.
qmat_relative() (
  test "$prefix" != NONE || prefix=$ac_default_prefix
  test "$exec_prefix" != NONE || exec_prefix=$prefix
  from=$[1] to=$[2]
  for pass in 1 2 3 4; do eval "from=\"$from\" to=\"$to\""; done
  realpath --canonicalize-missing --no-symlinks --relative-to="$from" "$to"
)
AC_SUBST([BIN_TO_LIB], [`qmat_relative "$bindir" "$libdir"`])
AC_SUBST([LIB_TO_INCLUDE], [`qmat_relative "$libdir" "$includedir"`])
AC_SUBST([PC_PREFIX], ['${pcfiledir}/'`qmat_relative "$pkgconfigdir" '$prefix/'`])
AS_IF([test "$enable_relocatable" = no], [
  PC_PREFIX=$prefix
  test "$prefix" != NONE || PC_PREFIX=$ac_default_prefix])
AM_CONDITIONAL([RELOCATABLE], [test "$enable_relocatable" != no])
])
