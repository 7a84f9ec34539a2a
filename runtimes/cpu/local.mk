if PLUGIN_CPU
noinst_LTLIBRARIES += runtimes/cpu/libruntime.la
runtimes_cpu_libruntime_la_SOURCES = \
	runtimes/cpu/memory.c runtimes/cpu/memory.h runtimes/cpu/pool.c runtimes/cpu/pool.h \
	runtimes/cpu/queue.c runtimes/cpu/queue.h runtimes/cpu/runtime.c runtimes/cpu/runtime.h
endif
