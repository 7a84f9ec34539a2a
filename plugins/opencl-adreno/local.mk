if PLUGIN_OPENCL_ADRENO
# A library of its own, so that the tests can link it to a driver that fails on demand.
noinst_LTLIBRARIES += plugins/opencl-adreno/libadreno.la
plugins_opencl_adreno_libadreno_la_SOURCES = \
	plugins/opencl-adreno/plugin.c plugins/opencl-adreno/settings.c plugins/opencl-adreno/table.c \
	plugins/opencl-adreno/program.c plugins/opencl-adreno/program.h \
	plugins/opencl-adreno/mul_mat/fused.c \
	plugins/opencl-adreno/mul_mat/job.c plugins/opencl-adreno/mul_mat/job.h \
	plugins/opencl-adreno/mul_mat/launch.c plugins/opencl-adreno/mul_mat/plan.c \
	plugins/opencl-adreno/mul_mat/programs.c plugins/opencl-adreno/mul_mat/sources.h \
	plugins/opencl-adreno/nodes/attention.c plugins/opencl-adreno/nodes/copy.c \
	plugins/opencl-adreno/nodes/elementwise.c plugins/opencl-adreno/nodes/launch.c \
	plugins/opencl-adreno/nodes/node.h plugins/opencl-adreno/nodes/norm.c \
	plugins/opencl-adreno/nodes/offer.c plugins/opencl-adreno/nodes/rope.c \
	plugins/opencl-adreno/nodes/router.c plugins/opencl-adreno/nodes/softmax.c \
	plugins/opencl-adreno/packing/layout.c plugins/opencl-adreno/packing/pack.c \
	plugins/opencl-adreno/packing/planes.h
plugins_opencl_adreno_libadreno_la_CPPFLAGS = $(OPENCL_CPPFLAGS)
plugins_opencl_adreno_libadreno_la_LIBADD = runtimes/opencl/libruntime.la -lm

plugin_LTLIBRARIES += plugins/opencl-adreno/opencl-adreno.la
plugins_opencl_adreno_opencl_adreno_la_SOURCES =
plugins_opencl_adreno_opencl_adreno_la_LDFLAGS = $(PLUGIN_LDFLAGS)
plugins_opencl_adreno_opencl_adreno_la_LIBADD = plugins/opencl-adreno/libadreno.la core/libqmat.la
endif
