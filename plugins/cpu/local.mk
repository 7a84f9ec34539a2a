if PLUGIN_CPU
# All but the entry point is a library of its own, on which the tests build their fake plugins.
noinst_LTLIBRARIES += plugins/cpu/libcpu.la
plugins_cpu_libcpu_la_SOURCES = \
	plugins/cpu/kernel.c plugins/cpu/kernel.h plugins/cpu/mul_mat.c plugins/cpu/mul_mat.h
plugins_cpu_libcpu_la_CFLAGS = $(AM_CFLAGS) -ffp-contract=fast
plugins_cpu_libcpu_la_LIBADD = plugins/cpu/libnodes.la runtimes/cpu/libruntime.la -lm

noinst_LTLIBRARIES += plugins/cpu/libnodes.la
plugins_cpu_libnodes_la_SOURCES = \
	plugins/cpu/nodes/attention.c plugins/cpu/nodes/elementwise.c plugins/cpu/nodes/encode.c \
	plugins/cpu/nodes/encode.h plugins/cpu/nodes/node.c plugins/cpu/nodes/node.h \
	plugins/cpu/nodes/norm.c plugins/cpu/nodes/rope.c plugins/cpu/nodes/router.c \
	plugins/cpu/nodes/rows.c plugins/cpu/nodes/ssm.c
plugins_cpu_libnodes_la_CFLAGS = $(AM_CFLAGS) -ffp-contract=off

plugin_LTLIBRARIES += plugins/cpu/cpu.la
plugins_cpu_cpu_la_SOURCES = plugins/cpu/plugin.c
plugins_cpu_cpu_la_LDFLAGS = $(PLUGIN_LDFLAGS)
plugins_cpu_cpu_la_LIBADD = plugins/cpu/libcpu.la core/libqmat.la
endif
