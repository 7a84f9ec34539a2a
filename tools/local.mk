# Data, the float64 reference and timing: the benchmarks and the tests use these too.
noinst_LTLIBRARIES += tools/libworkload.la
tools_libworkload_la_SOURCES = \
	tools/generate.c tools/generate.h tools/placed.c tools/placed.h tools/problem.c \
	tools/problem.h tools/reference.c tools/reference.h tools/timing.c tools/timing.h \
	tools/util.c tools/util.h
tools_libworkload_la_LIBADD = core/libqmat.la -lm

bin_PROGRAMS += tools/qmat
tools_qmat_SOURCES = \
	tools/bench.c tools/file.c tools/file.h tools/gguf.c tools/gguf.h tools/host.c tools/host.h \
	tools/info.c tools/main.c tools/model.c tools/model.h tools/mul.c tools/npy.c tools/npy.h \
	tools/options.c tools/options.h tools/run.c tools/text.c tools/text.h tools/tune.c \
	tools/tune_duel.c tools/tune_duel.h tools/tune_search.c tools/tune_search.h tools/work.c \
	tools/work.h
tools_qmat_CPPFLAGS = $(AM_CPPFLAGS) $(CJSON_CFLAGS)
tools_qmat_LDADD = tools/libworkload.la core/libqmat.la $(CJSON_LIBS)
