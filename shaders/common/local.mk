COMMON_GLSL = shaders/common/blocks.glsl shaders/common/elements.glsl shaders/common/entry_point.glsl \
	shaders/common/functions.glsl shaders/common/power_of_2.glsl shaders/common/prelude.glsl \
	shaders/common/threads.glsl shaders/common/unpack_halves.glsl
SHADER_FILES += $(COMMON_GLSL)

if HAVE_VULKAN
KERNEL_CPPFLAGS = $(AM_CPPFLAGS) $(VULKAN_CFLAGS)
if GLSLC_INTEGER_DOT
KERNEL_CPPFLAGS += -DHAVE_INT8_SHADERS
endif
KERNEL_LIBS = shaders/libsimt.la runtimes/vulkan/libqmat-vulkan.la core/libqmat.la

# The launchers that every Vulkan plugin links. Each folder adds its own.
noinst_LTLIBRARIES += shaders/libsimt.la
shaders_libsimt_la_SOURCES = shaders/common/dispatch.c shaders/common/dispatch.h
shaders_libsimt_la_CPPFLAGS = $(KERNEL_CPPFLAGS)
shaders_libsimt_la_LIBADD = -lm
endif
