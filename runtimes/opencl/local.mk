if PLUGIN_OPENCL_ADRENO
OPENCL_CPPFLAGS = $(AM_CPPFLAGS) $(OPENCL_CFLAGS)

noinst_LTLIBRARIES += runtimes/opencl/libruntime.la
runtimes_opencl_libruntime_la_SOURCES = \
	runtimes/opencl/api.c runtimes/opencl/api.h runtimes/opencl/describe.c runtimes/opencl/device.c \
	runtimes/opencl/instance.c runtimes/opencl/list.c runtimes/opencl/memory.c runtimes/opencl/ocl.h \
	runtimes/opencl/program.c runtimes/opencl/runtime.c runtimes/opencl/runtime.h \
	runtimes/opencl/scratch.c runtimes/opencl/submit.c
runtimes_opencl_libruntime_la_CPPFLAGS = $(OPENCL_CPPFLAGS)
endif
