SOFTMAX_GLSL = shaders/softmax/interface.h
SOFTMAX_SPIRV = shaders/softmax/softmax.spv.inc
SHADER_FILES += $(SOFTMAX_GLSL) shaders/softmax/softmax.comp
$(SOFTMAX_SPIRV): $(COMMON_GLSL) $(NODE_GLSL) $(SOFTMAX_GLSL)

if HAVE_VULKAN
SPIRV += $(SOFTMAX_SPIRV)
shaders_libsimt_la_SOURCES += shaders/softmax/softmax.c
endif
