include kernels/local.mk

if PLUGIN_OPENCL_ADRENO
OPENCL_CPPFLAGS = $(AM_CPPFLAGS) -I$(top_srcdir) $(OPENCL_CFLAGS)

# A library of its own, so that the tests can link it to a driver that fails on demand.
noinst_LTLIBRARIES += plugins/opencl-adreno/libadreno.la
plugins_opencl_adreno_libadreno_la_SOURCES = \
	plugins/opencl-adreno/job.c plugins/opencl-adreno/job.h \
	plugins/opencl-adreno/launch.c plugins/opencl-adreno/layout.c plugins/opencl-adreno/pack.c \
	plugins/opencl-adreno/plan.c plugins/opencl-adreno/planes.h plugins/opencl-adreno/plugin.c \
	plugins/opencl-adreno/programs.c plugins/opencl-adreno/settings.c \
	plugins/opencl-adreno/sources.h plugins/opencl-adreno/table.c \
	plugins/opencl-adreno/runtime/api.c plugins/opencl-adreno/runtime/api.h \
	plugins/opencl-adreno/runtime/describe.c plugins/opencl-adreno/runtime/device.c \
	plugins/opencl-adreno/runtime/instance.c plugins/opencl-adreno/runtime/list.c \
	plugins/opencl-adreno/runtime/memory.c plugins/opencl-adreno/runtime/ocl.h \
	plugins/opencl-adreno/runtime/program.c plugins/opencl-adreno/runtime/runtime.c \
	plugins/opencl-adreno/runtime/runtime.h plugins/opencl-adreno/runtime/scratch.c \
	plugins/opencl-adreno/runtime/submit.c
plugins_opencl_adreno_libadreno_la_CPPFLAGS = $(OPENCL_CPPFLAGS)

plugin_LTLIBRARIES += plugins/opencl-adreno/opencl-adreno.la
plugins_opencl_adreno_opencl_adreno_la_SOURCES =
plugins_opencl_adreno_opencl_adreno_la_LDFLAGS = $(PLUGIN_LDFLAGS)
plugins_opencl_adreno_opencl_adreno_la_LIBADD = plugins/opencl-adreno/libadreno.la core/libqmat.la
endif
