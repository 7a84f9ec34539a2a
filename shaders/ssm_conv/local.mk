SSM_CONV_GLSL = shaders/ssm_conv/interface.h
SSM_CONV_SPIRV = shaders/ssm_conv/ssm_conv.spv.inc
SHADER_FILES += $(SSM_CONV_GLSL) shaders/ssm_conv/ssm_conv.comp
$(SSM_CONV_SPIRV): $(COMMON_GLSL) $(NODE_GLSL) $(SSM_CONV_GLSL)

if HAVE_VULKAN
SPIRV += $(SSM_CONV_SPIRV)
shaders_libsimt_la_SOURCES += shaders/ssm_conv/ssm_conv.c
endif
