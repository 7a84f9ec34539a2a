EXTRA_DIST += bench/opencl/h100.csv

if HAVE_CLBLAST
noinst_PROGRAMS += bench/opencl/compare
bench_opencl_compare_SOURCES = bench/opencl/compare.c bench/opencl/peers.c bench/opencl/peers.h
bench_opencl_compare_CPPFLAGS = $(AM_CPPFLAGS) $(OPENCL_CFLAGS) $(CLBLAST_CFLAGS)
bench_opencl_compare_LDADD = tools/ops/libops.la core/libqmat.la $(CLBLAST_LIBS) -lm
endif
