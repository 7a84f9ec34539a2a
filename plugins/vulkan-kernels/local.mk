if HAVE_VULKAN
KERNEL_CPPFLAGS = $(AM_CPPFLAGS) $(VULKAN_CFLAGS) -I$(top_builddir) -I$(top_srcdir) \
	-I$(top_srcdir)/plugins/vulkan-kernels
if GLSLC_INTEGER_DOT
KERNEL_CPPFLAGS += -DHAVE_INT8_SHADERS
endif
KERNEL_LIBS = plugins/vulkan-kernels/libsimt.la plugins/vulkan/libqmat-vulkan.la core/libqmat.la

noinst_LTLIBRARIES += plugins/vulkan-kernels/libsimt.la
plugins_vulkan_kernels_libsimt_la_SOURCES = \
	plugins/vulkan-kernels/band.c plugins/vulkan-kernels/job.c plugins/vulkan-kernels/kernels.h \
	plugins/vulkan-kernels/launch.h plugins/vulkan-kernels/mat_vec.c plugins/vulkan-kernels/offer.c \
	plugins/vulkan-kernels/passes.c plugins/vulkan-kernels/settings.c plugins/vulkan-kernels/simt.c \
	plugins/vulkan-kernels/tiling.c plugins/vulkan-kernels/tiling.h plugins/vulkan-kernels/to_halves.c \
	plugins/vulkan-kernels/unit.c plugins/vulkan-kernels/unit.h
plugins_vulkan_kernels_libsimt_la_CPPFLAGS = $(KERNEL_CPPFLAGS)
plugins_vulkan_kernels_libsimt_la_LIBADD = -lm
endif

if HAVE_COOPMAT
noinst_LTLIBRARIES += plugins/vulkan-kernels/libcoopmat.la
plugins_vulkan_kernels_libcoopmat_la_SOURCES = \
	plugins/vulkan-kernels/coopmat2.c plugins/vulkan-kernels/mma.c \
	plugins/vulkan-kernels/mma_discover.c
plugins_vulkan_kernels_libcoopmat_la_CPPFLAGS = $(KERNEL_CPPFLAGS)
plugins_vulkan_kernels_libcoopmat_la_LIBADD = $(VULKAN_LIBS)
endif
