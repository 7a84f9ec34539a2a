REDUCE_GLSL = shaders/reduce/interface.h
REDUCE_SPIRV = shaders/reduce/reduce.spv.inc
SHADER_FILES += $(REDUCE_GLSL) shaders/reduce/reduce.comp
$(REDUCE_SPIRV): $(COMMON_GLSL) $(NODE_GLSL) $(REDUCE_GLSL)

if HAVE_VULKAN
SPIRV += $(REDUCE_SPIRV)
shaders_libsimt_la_SOURCES += shaders/reduce/reduce.c
endif
