COPY_GLSL = shaders/copy/interface.h shaders/copy/items.glsl
COPY_SPIRV = shaders/copy/copy.spv.inc shaders/copy/quantize.spv.inc \
	shaders/copy/transpose.spv.inc
SHADER_FILES += $(COPY_GLSL) shaders/copy/copy.comp shaders/copy/quantize.comp \
	shaders/copy/transpose.comp
$(COPY_SPIRV): $(COMMON_GLSL) $(NODE_GLSL) $(COPY_GLSL)

if HAVE_VULKAN
SPIRV += $(COPY_SPIRV)
shaders_libsimt_la_SOURCES += shaders/copy/copy.c
endif
