if HAVE_VULKAN
KERNEL_CPPFLAGS = $(AM_CPPFLAGS) $(VULKAN_CFLAGS)
if GLSLC_INTEGER_DOT
KERNEL_CPPFLAGS += -DHAVE_INT8_SHADERS
endif
KERNEL_LIBS = shaders/libsimt.la runtimes/vulkan/libqmat-vulkan.la core/libqmat.la

noinst_LTLIBRARIES += shaders/libsimt.la
shaders_libsimt_la_SOURCES = \
	shaders/format/band.c shaders/mul_mat/job.c shaders/mul_mat/kernels.h \
	shaders/mul_mat/launch.h shaders/mul_mat/simt/mat_vec.c shaders/mul_mat/offer.c \
	shaders/mul_mat/passes.c shaders/mul_mat/settings.c shaders/mul_mat/simt/mul_mat.c \
	shaders/format/tiling.c shaders/format/tiling.h shaders/mul_mat/common/to_halves.c \
	shaders/format/unit.c shaders/format/unit.h
shaders_libsimt_la_CPPFLAGS = $(KERNEL_CPPFLAGS)
shaders_libsimt_la_LIBADD = -lm
endif

if HAVE_COOPMAT
noinst_LTLIBRARIES += shaders/libcoopmat.la
shaders_libcoopmat_la_SOURCES = \
	shaders/mul_mat/coopmat2/mul_mat.c shaders/mul_mat/coopmat1/mul_mat.c \
	shaders/mul_mat/coopmat1/lane_order.c
shaders_libcoopmat_la_CPPFLAGS = $(KERNEL_CPPFLAGS)
shaders_libcoopmat_la_LIBADD = $(VULKAN_LIBS)
endif
