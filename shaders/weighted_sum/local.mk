WEIGHTED_SUM_GLSL = shaders/weighted_sum/interface.h
WEIGHTED_SUM_SPIRV = shaders/weighted_sum/weighted_sum.spv.inc
SHADER_FILES += $(WEIGHTED_SUM_GLSL) shaders/weighted_sum/weighted_sum.comp
$(WEIGHTED_SUM_SPIRV): $(COMMON_GLSL) $(NODE_GLSL) $(WEIGHTED_SUM_GLSL)

if HAVE_VULKAN
SPIRV += $(WEIGHTED_SUM_SPIRV)
shaders_libsimt_la_SOURCES += shaders/weighted_sum/weighted_sum.c
endif
