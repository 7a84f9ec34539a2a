if HAVE_VULKAN
lib_LTLIBRARIES += plugins/vulkan/libqmat-vulkan.la
include_HEADERS += plugins/vulkan/qmat_vulkan.h
pkgconfig_DATA += plugins/vulkan/qmat-vulkan.pc

plugins_vulkan_libqmat_vulkan_la_SOURCES = \
	plugins/vulkan/arena.c plugins/vulkan/commands.c plugins/vulkan/constant.c \
	plugins/vulkan/device.c plugins/vulkan/features.c plugins/vulkan/host.c \
	plugins/vulkan/instance.c plugins/vulkan/list.c plugins/vulkan/memory.c \
	plugins/vulkan/pipeline.c plugins/vulkan/prepare_all.c plugins/vulkan/record.c \
	plugins/vulkan/runtime.c plugins/vulkan/runtime.h plugins/vulkan/transfer.c \
	plugins/vulkan/wait.c
plugins_vulkan_libqmat_vulkan_la_CFLAGS = $(AM_CFLAGS) $(VULKAN_CFLAGS)
plugins_vulkan_libqmat_vulkan_la_LIBADD = core/libqmat.la $(VULKAN_LIBS)
plugins_vulkan_libqmat_vulkan_la_LDFLAGS = -no-undefined -version-info 0:0:0 \
	-Wl,--version-script=$(top_srcdir)/core/exports.map
endif
