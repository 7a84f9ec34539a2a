# QMAT_INTEL
AC_DEFUN([QMAT_INTEL], [QMAT_PLUGIN([vulkan-intel], [$coopmat_lacks])])
