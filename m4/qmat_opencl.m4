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

# For bench/opencl/compare alone, which is built where CLBlast happens to be installed.
PKG_CHECK_MODULES([CLBLAST], [clblast OpenCL], [have_clblast=yes], [have_clblast=no])
AM_CONDITIONAL([HAVE_CLBLAST], [test "$have_clblast" = yes])
])
