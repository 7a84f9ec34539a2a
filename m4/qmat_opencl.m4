# QMAT_OPENCL
# opencl-adreno opens the OpenCL library at run time, so it is built from the headers alone.
AC_DEFUN([QMAT_OPENCL], [
AC_ARG_VAR([OPENCL_CFLAGS], [compiler flags that find CL/cl.h])
qmat_cppflags=$CPPFLAGS
CPPFLAGS="$CPPFLAGS $OPENCL_CFLAGS -DCL_TARGET_OPENCL_VERSION=120"
AC_CHECK_HEADER([CL/cl.h], [opencl_lacks=""],
  [opencl_lacks="no OpenCL headers (Debian and Ubuntu: opencl-c-headers)"])
CPPFLAGS=$qmat_cppflags
QMAT_PLUGIN([opencl-adreno], [$opencl_lacks])

QMAT_OPENCL_TEST_TOOL([QMAT_TEST_POCL], [PoCL], [pocl-opencl-icd], [/etc/OpenCL/vendors/pocl.icd])
QMAT_OPENCL_TEST_TOOL([QMAT_TEST_POCL_SUBGROUPS], [PoCL 7], [./quickstart check], [])
QMAT_OPENCL_TEST_TOOL([QMAT_TEST_OCLGRIND], [Oclgrind], [oclgrind],
  [/usr/lib/oclgrind/liboclgrind-rt-icd.so])
QMAT_OPENCL_TEST_TOOL([QMAT_TEST_CLANG], [clang], [clang], [/usr/bin/clang])

# For bench/opencl/compare alone, which is built where CLBlast happens to be installed.
PKG_CHECK_MODULES([CLBLAST], [clblast OpenCL], [have_clblast=yes], [have_clblast=no])
AM_CONDITIONAL([HAVE_CLBLAST], [test "$have_clblast" = yes])
])

# QMAT_OPENCL_TEST_TOOL(VARIABLE, NAME, WHERE-TO-GET-IT, USUAL-PATH)
AC_DEFUN([QMAT_OPENCL_TEST_TOOL], [
AC_ARG_VAR([$1], [$2 for the OpenCL tests: a driver's .icd file or library, or a program])
AC_MSG_CHECKING([for $2])
AS_IF([test -z "$$1" && test -f "$4"], [$1=$4])
AC_MSG_RESULT([${$1:-no}])
AS_CASE(["$$1 $PLUGINS"], [" "*opencl*],
  [QMAT_LEFT_OUT([the OpenCL tests that need $2], [get it with $3, or name it with $1=PATH])])
])
