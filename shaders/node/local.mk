NODE_GLSL = shaders/node/interface.h shaders/node/nest.glsl shaders/node/prelude.glsl \
	shaders/node/group_reduce.glsl shaders/node/row_reduce.glsl
SHADER_FILES += $(NODE_GLSL)

if HAVE_VULKAN
shaders_libsimt_la_SOURCES += shaders/node/nest.c shaders/node/nest.h shaders/node/nodes.h \
	shaders/node/offer.c shaders/node/row_reduce.c shaders/node/row_reduce.h
endif
