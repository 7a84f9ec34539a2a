# Data, the float64 reference and timing: the benchmarks and the tests use these too.
noinst_LTLIBRARIES += tools/harness/libharness.la
tools_harness_libharness_la_SOURCES = \
	tools/harness/generate.c tools/harness/generate.h tools/harness/guarded_tensor.c tools/harness/guarded_tensor.h tools/harness/problem.c \
	tools/harness/problem.h tools/harness/reference.c tools/harness/reference.h tools/harness/timing.c tools/harness/timing.h \
	tools/harness/util.c tools/harness/util.h
tools_harness_libharness_la_LIBADD = core/libqmat.la -lm

bin_PROGRAMS += tools/qmat
tools_qmat_SOURCES = \
	tools/commands/bench.c tools/files/file.c tools/files/file.h tools/files/gguf.c tools/files/gguf.h tools/cli/host.c tools/cli/host.h \
	tools/commands/info.c tools/cli/main.c tools/files/model.c tools/files/model.h tools/commands/mul.c tools/files/npy.c tools/files/npy.h \
	tools/cli/options.c tools/cli/options.h tools/commands/run.c tools/cli/text.c tools/cli/text.h tools/tune/tune.c \
	tools/tune/ab_timing.c tools/tune/ab_timing.h tools/tune/search.c tools/tune/search.h tools/harness/work.c \
	tools/harness/work.h
tools_qmat_CPPFLAGS = $(AM_CPPFLAGS) $(CJSON_CFLAGS)
tools_qmat_LDADD = tools/harness/libharness.la core/libqmat.la $(CJSON_LIBS)
