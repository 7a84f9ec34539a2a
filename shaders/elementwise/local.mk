ELEMENTWISE_GLSL = shaders/elementwise/interface.h shaders/elementwise/activations.glsl \
	shaders/elementwise/unary.glsl
ELEMENTWISE_SPIRV = shaders/elementwise/elementwise.spv.inc
SHADER_FILES += $(ELEMENTWISE_GLSL) shaders/elementwise/elementwise.comp
$(ELEMENTWISE_SPIRV): $(COMMON_GLSL) $(NODE_GLSL) $(ELEMENTWISE_GLSL)

if HAVE_VULKAN
SPIRV += $(ELEMENTWISE_SPIRV)
shaders_libsimt_la_SOURCES += shaders/elementwise/elementwise.c
endif
