EXTRA_DIST += shaders/qmat_tiled.glsl

if HAVE_VULKAN
lib_LTLIBRARIES += runtimes/vulkan/libqmat-vulkan.la
include_HEADERS += runtimes/vulkan/include/qmat_vulkan.h
pkgconfig_DATA += runtimes/vulkan/qmat-vulkan.pc

# qmat_tiled.glsl and what it includes, for vendors' kernels.
shaderdir = $(includedir)/qmat/shaders
shader_DATA = shaders/qmat_tiled.glsl
shadercommondir = $(shaderdir)/common
shadercommon_DATA = shaders/common/entry_point.glsl \
	shaders/common/power_of_2.glsl shaders/common/prelude.glsl \
	shaders/common/unpack_halves.glsl
shaderformatdir = $(shaderdir)/format
shaderformat_DATA = shaders/format/codebook.glsl shaders/format/decode.glsl shaders/format/records.glsl
shadermulmatdir = $(shaderdir)/mul_mat
shadermulmat_DATA = shaders/mul_mat/interface.h

runtimes_vulkan_libqmat_vulkan_la_SOURCES = \
	runtimes/vulkan/arena.c runtimes/vulkan/arguments.c runtimes/vulkan/block.c runtimes/vulkan/commands.c \
	runtimes/vulkan/chain.c runtimes/vulkan/chain.h runtimes/vulkan/constant.c runtimes/vulkan/resume.c \
	runtimes/vulkan/device.c runtimes/vulkan/features.c runtimes/vulkan/host.c \
	runtimes/vulkan/instance.c runtimes/vulkan/list.c runtimes/vulkan/memory.c \
	runtimes/vulkan/pipeline.c runtimes/vulkan/prepare_all.c runtimes/vulkan/record.c \
	runtimes/vulkan/runtime.c runtimes/vulkan/runtime.h runtimes/vulkan/spirv.c \
	runtimes/vulkan/timestamps.c runtimes/vulkan/transfer.c runtimes/vulkan/wait.c \
	runtimes/vulkan/tiled.c shaders/format/tiling.c
runtimes_vulkan_libqmat_vulkan_la_CFLAGS = $(AM_CFLAGS) $(VULKAN_CFLAGS)
runtimes_vulkan_libqmat_vulkan_la_LIBADD = core/libqmat.la $(VULKAN_LIBS)
runtimes_vulkan_libqmat_vulkan_la_LDFLAGS = -no-undefined -version-info 0:0:0 $(call FIND_LIBRARIES_AT,.) \
	-Wl,--version-script=$(top_srcdir)/core/exports.map
endif
