ROPE_GLSL = shaders/rope/interface.h shaders/rope/angles.glsl shaders/rope/double_float.glsl \
	shaders/rope/slots.glsl
ROPE_SPIRV = shaders/rope/rope.spv.inc shaders/rope/norm_rope.spv.inc
SHADER_FILES += $(ROPE_GLSL) shaders/rope/rope.comp shaders/rope/norm_rope.comp
$(ROPE_SPIRV): $(COMMON_GLSL) $(NODE_GLSL) $(ROPE_GLSL) shaders/norm/squares.glsl

if HAVE_VULKAN
SPIRV += $(ROPE_SPIRV)
shaders_libsimt_la_SOURCES += shaders/rope/rope.c shaders/rope/rope.h shaders/rope/launch.h \
	shaders/rope/norm_rope.c
endif
