ROUTER_GLSL = shaders/router/interface.h shaders/router/order.glsl shaders/router/top_k.glsl
ROUTER_SPIRV = shaders/router/router.spv.inc
SHADER_FILES += $(ROUTER_GLSL) shaders/router/router.comp
$(ROUTER_SPIRV): $(COMMON_GLSL) $(NODE_GLSL) $(ROUTER_GLSL)

if HAVE_VULKAN
SPIRV += $(ROUTER_SPIRV)
shaders_libsimt_la_SOURCES += shaders/router/router.c
endif
