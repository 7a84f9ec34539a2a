ATTENTION_GLSL = shaders/attention/interface.h shaders/attention/common/octets.glsl \
	shaders/attention/common/prelude.glsl shaders/attention/common/softmax.glsl \
	shaders/attention/common/tile.glsl
ATTENTION_MMA_GLSL = shaders/attention/coopmat1/accumulators.glsl \
	shaders/attention/coopmat1/epilogue.glsl shaders/attention/coopmat1/mask_scan.glsl \
	shaders/attention/coopmat1/operands.glsl shaders/attention/coopmat1/direct_loop.glsl \
	shaders/attention/coopmat1/staged_loop.glsl shaders/attention/coopmat1/warp_tile.glsl
SHADER_FILES += $(ATTENTION_GLSL) shaders/attention/common/split_kv_reduce.comp \
	shaders/attention/simt/attention.comp $(ATTENTION_MMA_GLSL) \
	shaders/attention/coopmat1/attention.comp

ATTENTION_SPIRV =
if HAVE_VULKAN
ATTENTION_SPIRV += shaders/attention/common/split_kv_reduce.spv.inc \
	shaders/attention/simt/attention.spv.inc
shaders_libsimt_la_SOURCES += shaders/attention/attention.h shaders/attention/job.c \
	shaders/attention/launch.h shaders/attention/settings.h shaders/attention/simt/attention.c
endif
if HAVE_COOPMAT
ATTENTION_SPIRV += shaders/attention/coopmat1/attention.spv.inc
shaders_libcoopmat_la_SOURCES += shaders/attention/coopmat1/attention.c
endif
SPIRV += $(ATTENTION_SPIRV)
$(ATTENTION_SPIRV): $(COMMON_GLSL) $(ATTENTION_GLSL)
shaders/attention/coopmat1/attention.spv.inc: $(ATTENTION_MMA_GLSL) \
	shaders/mul_mat/coopmat1/fragments.glsl
