NORM_GLSL = shaders/norm/interface.h shaders/norm/squares.glsl
NORM_SPIRV = shaders/norm/norm.spv.inc
SHADER_FILES += $(NORM_GLSL) shaders/norm/norm.comp
$(NORM_SPIRV): $(COMMON_GLSL) $(NODE_GLSL) $(NORM_GLSL)

if HAVE_VULKAN
SPIRV += $(NORM_SPIRV)
shaders_libsimt_la_SOURCES += shaders/norm/norm.c
endif
