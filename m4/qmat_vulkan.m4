# QMAT_TRY_GLSL(WHAT, VARIABLE, VULKAN-VERSION, SOURCE)
# Sets VARIABLE to yes or no. Optimising is part of the test, since some builds of glslc parse an
# extension that their optimiser then rejects.
AC_DEFUN([QMAT_TRY_GLSL], [
AC_MSG_CHECKING([whether glslc compiles $1])
cat >conftest.comp <<'END_OF_SHADER'
@%:@version 450
$4
END_OF_SHADER
AS_IF([test -n "$GLSLC" &&
       AC_RUN_LOG([$GLSLC -O --target-env=vulkan$3 conftest.comp -o conftest.spv])],
      [$2=yes], [$2=no])
rm -f conftest.comp conftest.spv
AC_MSG_RESULT([$$2])
])

# QMAT_TRY_GLSLC
# Sets glslc_works, glslc_integer_dot and glslc_coopmat to yes or no.
AC_DEFUN([QMAT_TRY_GLSLC], [
QMAT_TRY_GLSL([compute shaders], [glslc_works], [1.2], [[
#extension GL_KHR_shader_subgroup_arithmetic : require
layout(binding = 0) buffer Data { float data[]; };
void main() { data[0] = subgroupAdd(data[gl_LocalInvocationIndex]); }]])

QMAT_TRY_GLSL([integer dot products], [glslc_integer_dot], [1.2], [[
#extension GL_EXT_integer_dot_product : require
layout(binding = 0) buffer Data { int data[]; };
void main() { data[0] = dotPacked4x8EXT(data[1], data[2]); }]])

QMAT_TRY_GLSL([cooperative matrices], [glslc_coopmat], [1.3], [[
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_NV_cooperative_matrix2 : require
layout(local_size_x = 128) in;
layout(binding = 0) buffer Data { float16_t data[]; };
void main() {
    tensorLayoutNV<2> shape = setTensorLayoutDimensionNV(createTensorLayoutNV(2), 64, 64);
    coopmat<float16_t, gl_ScopeWorkgroup, 64, 64, gl_MatrixUseA> matrix;
    coopMatLoadTensorNV(matrix, data, 0, shape);
    coopMatStoreTensorNV(matrix, data, 4096, shape);
}]])
])

# QMAT_VULKAN
# Finds the Vulkan toolchain. Sets glslc_integer_dot to yes or no, and vulkan_lacks and
# coopmat_lacks as QMAT_PLUGIN wants them.
AC_DEFUN([QMAT_VULKAN], [
AC_ARG_VAR([GLSLC], [shaderc's GLSL compiler])
AC_PATH_PROG([GLSLC], [glslc])
PKG_CHECK_MODULES([VULKAN], [vulkan >= 1.3], [vulkan_headers=yes], [vulkan_headers=no])

AC_ARG_WITH([shaders],
  [AS_HELP_STRING([--with-shaders=prebuilt|glslc],
    [take the compiled shaders of a tarball, or compile them @<:@prebuilt, if they are there@:>@])],
  [], [AS_IF([test -d "$srcdir/spirv"], [with_shaders=prebuilt], [with_shaders=glslc])])
AS_CASE([$with_shaders],
  [glslc], [QMAT_TRY_GLSLC],
  [prebuilt], [
    AS_IF([test ! -d "$srcdir/spirv"],
      [AC_MSG_ERROR([--with-shaders=prebuilt: only a tarball from `make dist' has them])])
    glslc_works=yes glslc_integer_dot=yes glslc_coopmat=yes],
  [AC_MSG_ERROR([--with-shaders takes prebuilt or glslc, not "$with_shaders"])])
AM_CONDITIONAL([PREBUILT_SHADERS], [test "$with_shaders" = prebuilt])

qmat_saved_cppflags=$CPPFLAGS
CPPFLAGS="$CPPFLAGS $VULKAN_CFLAGS"
AC_CHECK_TYPE([VkPhysicalDeviceCooperativeMatrix2FeaturesNV], [headers_coopmat=yes],
  [headers_coopmat=no], [[#include <vulkan/vulkan.h>]])
CPPFLAGS=$qmat_saved_cppflags

AS_IF([test "$vulkan_headers" = no],
  [vulkan_lacks="no Vulkan headers of version 1.3 or later; install libvulkan-dev"],
  [test "$glslc_works" = no],
  [vulkan_lacks="no working shader compiler; install glslc, or name one with GLSLC=PATH"],
  [vulkan_lacks=])

qmat_newer="${as_nl}    install a recent Vulkan SDK, or install micromamba and run ./quickstart"
AS_IF([test -n "$vulkan_lacks"],
  [coopmat_lacks=$vulkan_lacks],
  [test "$glslc_coopmat" = no],
  [coopmat_lacks="$GLSLC cannot compile GL_NV_cooperative_matrix2;$qmat_newer"],
  [test "$headers_coopmat" = no],
  [coopmat_lacks="the Vulkan headers predate VK_NV_cooperative_matrix2 (1.3.300);$qmat_newer"],
  [coopmat_lacks=])
])
