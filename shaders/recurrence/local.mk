RECURRENCE_GLSL = shaders/recurrence/interface.h
RECURRENCE_SPIRV = shaders/recurrence/recurrence.spv.inc
SHADER_FILES += $(RECURRENCE_GLSL) shaders/recurrence/recurrence.comp
$(RECURRENCE_SPIRV): $(COMMON_GLSL) $(NODE_GLSL) $(RECURRENCE_GLSL)

if HAVE_VULKAN
SPIRV += $(RECURRENCE_SPIRV)
shaders_libsimt_la_SOURCES += shaders/recurrence/recurrence.c
endif
