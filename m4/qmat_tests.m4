# QMAT_TEST_TOOLS
# Finds what only the tests need: Python with the decoding oracle, and a software Vulkan driver.
AC_DEFUN([QMAT_TEST_TOOLS], [
AC_ARG_VAR([PYTHON], [Python 3 with numpy and gguf, for the tests])
AC_PATH_PROG([PYTHON], [python3])
AC_MSG_CHECKING([whether Python has numpy and gguf])
AS_IF([test -n "$PYTHON" && AC_RUN_LOG([$PYTHON -c 'import numpy, gguf'])], [have_python=yes], [
  have_python=no
  QMAT_LEFT_OUT([the tests written in Python],
    [no Python with numpy and gguf; name one with PYTHON=PATH, or run ./quickstart check])])
AC_MSG_RESULT([$have_python])
AM_CONDITIONAL([HAVE_PYTHON], [test "$have_python" = yes])

AC_ARG_VAR([QMAT_TEST_ICD], [manifest (lvp_icd.json) of lavapipe, on which Vulkan is tested])
AC_ARG_VAR([QMAT_TEST_LAYERS], [folder with the validation layer's manifest, if not the system's])
AC_MSG_CHECKING([for lavapipe])
qmat_vulkan_prefix=`$PKG_CONFIG --variable=prefix vulkan 2>/dev/null`
for qmat_prefix in "$qmat_vulkan_prefix" /usr; do
  for qmat_icd in "lvp_icd.$host_cpu.json" lvp_icd.json; do
    qmat_icd=$qmat_prefix/share/vulkan/icd.d/$qmat_icd
    AS_IF([test -z "$QMAT_TEST_ICD" && test -f "$qmat_icd"], [QMAT_TEST_ICD=$qmat_icd])
  done
done
AC_MSG_RESULT([${QMAT_TEST_ICD:-no}])
AS_IF([test "$have_vulkan" = yes && test -z "$QMAT_TEST_ICD"],
  [QMAT_LEFT_OUT([the Vulkan tests],
    [no lavapipe; install mesa-vulkan-drivers, or name its manifest with QMAT_TEST_ICD=PATH])])
AM_CONDITIONAL([HAVE_LAVAPIPE], [test -n "$QMAT_TEST_ICD"])
])
