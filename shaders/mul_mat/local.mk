MUL_MAT_GLSL = \
	shaders/mul_mat/interface.h shaders/mul_mat/common/prelude.glsl shaders/mul_mat/common/scratch.glsl \
	shaders/mul_mat/common/column_map.glsl shaders/mul_mat/common/operands.glsl shaders/mul_mat/coopmat1/fragments.glsl \
	shaders/format/codebook.glsl shaders/format/decode.glsl shaders/format/halves.glsl \
	shaders/format/records.glsl shaders/mul_mat/simt/arithmetic.glsl shaders/mul_mat/simt/weight_words.glsl \
	shaders/mul_mat/simt/outliers.glsl shaders/mul_mat/common/batches.glsl shaders/mul_mat/coopmat1/epilogue.glsl \
	shaders/mul_mat/fused/arguments.glsl shaders/mul_mat/fused/elements.glsl shaders/mul_mat/fused/interface.h \
	shaders/mul_mat/fused/mat_vec.glsl shaders/mul_mat/fused/norm.glsl shaders/mul_mat/fused/pairs.glsl \
	shaders/mul_mat/fused/norm_after.glsl shaders/mul_mat/fused/norm_before.glsl \
	shaders/mul_mat/fused/paired_tile.glsl shaders/mul_mat/fused/rank.glsl shaders/mul_mat/simt/warp_grid.glsl
SHADER_FILES += $(MUL_MAT_GLSL) shaders/mul_mat/fused/epilogue.comp \
	shaders/format/bit_map.h shaders/format/pack.comp \
	shaders/mul_mat/common/split_k_reduce.comp shaders/mul_mat/common/route.comp shaders/mul_mat/common/to_halves.comp \
	shaders/mul_mat/coopmat1/lane_order.comp shaders/mul_mat/coopmat1/mul_mat.comp shaders/mul_mat/coopmat2/mul_mat.comp \
	shaders/mul_mat/simt/to_floats.comp shaders/mul_mat/simt/mat_vec.comp shaders/mul_mat/simt/mul_mat.comp

MUL_MAT_SPIRV =
if HAVE_VULKAN
MUL_MAT_SPIRV += shaders/mul_mat/common/split_k_reduce.spv.inc shaders/mul_mat/common/route.spv.inc \
	shaders/mul_mat/simt/to_floats.spv.inc shaders/mul_mat/simt/mat_vec.f32.inc shaders/mul_mat/simt/mul_mat.f32.inc \
	shaders/mul_mat/simt/mat_vec.f16.inc shaders/mul_mat/simt/mul_mat.f16.inc \
	shaders/mul_mat/common/to_halves.spv.inc shaders/mul_mat/fused/epilogue.spv.inc shaders/format/pack.spv.inc
shaders/format/pack.spv.inc: shaders/format/bit_map.h
if GLSLC_INTEGER_DOT
MUL_MAT_SPIRV += shaders/mul_mat/simt/mat_vec.int16.inc
endif
endif
if HAVE_COOPMAT
MUL_MAT_SPIRV += shaders/mul_mat/coopmat1/lane_order.spv.inc shaders/mul_mat/coopmat1/mul_mat.narrow.inc \
	shaders/mul_mat/coopmat1/mul_mat.spv.inc shaders/mul_mat/coopmat2/mul_mat.spv16.inc
endif
SPIRV += $(MUL_MAT_SPIRV)
$(MUL_MAT_SPIRV): shaders/common/power_of_2.glsl shaders/common/prelude.glsl shaders/common/entry_point.glsl \
	shaders/common/threads.glsl shaders/common/elements.glsl shaders/common/functions.glsl \
	shaders/elementwise/activations.glsl shaders/rope/angles.glsl shaders/rope/double_float.glsl \
	shaders/rope/interface.h shaders/router/order.glsl shaders/common/unpack_halves.glsl $(MUL_MAT_GLSL)

if HAVE_VULKAN
shaders_libsimt_la_SOURCES += \
	shaders/format/band.c shaders/mul_mat/job.c shaders/mul_mat/kernels.h \
	shaders/mul_mat/launch.h shaders/mul_mat/simt/mat_vec.c shaders/mul_mat/offer.c \
	shaders/mul_mat/passes.c shaders/mul_mat/settings.c shaders/mul_mat/simt/mul_mat.c \
	shaders/format/tiling.c shaders/format/tiling.h shaders/mul_mat/common/to_halves.c \
	shaders/mul_mat/fused/accept.c shaders/mul_mat/fused/merge.c \
	shaders/mul_mat/fused/experts.c shaders/mul_mat/fused/passes.c \
	shaders/mul_mat/fused/product.h shaders/mul_mat/fused/record.c \
	shaders/format/unit.c shaders/format/unit.h shaders/format/bit_map.c shaders/format/pack.c
endif

if HAVE_COOPMAT
noinst_LTLIBRARIES += shaders/libcoopmat.la
shaders_libcoopmat_la_SOURCES = \
	shaders/mul_mat/coopmat2/mul_mat.c shaders/mul_mat/coopmat1/mul_mat.c \
	shaders/mul_mat/coopmat1/lane_order.c
shaders_libcoopmat_la_CPPFLAGS = $(KERNEL_CPPFLAGS)
shaders_libcoopmat_la_LIBADD = $(VULKAN_LIBS)
endif
