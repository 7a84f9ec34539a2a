ADD_ID_GLSL = shaders/add_id/interface.h
ADD_ID_SPIRV = shaders/add_id/add_id.spv.inc
SHADER_FILES += $(ADD_ID_GLSL) shaders/add_id/add_id.comp
$(ADD_ID_SPIRV): $(COMMON_GLSL) $(NODE_GLSL) $(ADD_ID_GLSL)

if HAVE_VULKAN
SPIRV += $(ADD_ID_SPIRV)
shaders_libsimt_la_SOURCES += shaders/add_id/add_id.c
endif
