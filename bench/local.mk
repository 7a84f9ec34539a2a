EXTRA_DIST += bench/ceiling_read.comp bench/ceiling_tensor.comp bench/chart.py bench/figures.py \
	bench/cuda/build bench/cuda/CMakeLists.txt bench/vulkan/build bench/vulkan/CMakeLists.txt \
	bench/gpu bench/llama_report.py \
	bench/llama bench/llama_speed.py bench/nodes bench/pack bench/report.py bench/results bench/results.py \
	bench/plans/fit.py bench/plans/model.py bench/plans/sweep.py bench/run bench/smoke.sh \
	bench/tune_report.py

noinst_PROGRAMS += bench/plans/time_plans
bench_plans_time_plans_SOURCES = bench/plans/time_plans.c
bench_plans_time_plans_LDADD = tools/ops/libops.la core/libqmat.la -lm

if HAVE_GGML
noinst_LTLIBRARIES += bench/libceilings.la
bench_libceilings_la_SOURCES = bench/ceiling_plugin.c bench/ceiling_plugin.h
bench_libceilings_la_CFLAGS = $(AM_CFLAGS) $(VULKAN_CFLAGS)
bench_libceilings_la_LDFLAGS = $(SHARED_UNINSTALLED)
bench_libceilings_la_LIBADD = runtimes/vulkan/libqmat-vulkan.la core/libqmat.la

TESTS += bench/smoke.sh

noinst_PROGRAMS += bench/compare
bench_compare_SOURCES = \
	bench/bench.c bench/bench.h bench/ceilings.c bench/ceilings.h bench/compare.c bench/host.c \
	bench/layer.c bench/layer.h bench/peer.c bench/peer.h bench/suites.c bench/suites.h
bench_compare_CPPFLAGS = $(AM_CPPFLAGS) $(VULKAN_CFLAGS) $(GGML_CFLAGS)
bench_compare_LDADD = bench/libceilings.la tools/ops/libops.la runtimes/vulkan/libqmat-vulkan.la \
	core/libqmat.la $(VULKAN_LIBS) $(GGML_LIBS) -lm

ceiling_kernels = bench/ceiling_read.inc bench/ceiling_tensor.inc
BUILT_SOURCES += $(ceiling_kernels)
CLEANFILES += $(ceiling_kernels)
$(ceiling_kernels): bench/%.inc: bench/%.comp
	$(AM_V_GEN)$(MKDIR_P) bench && $(GLSLC) -O --target-env=vulkan1.2 -mfmt=num $< -o $@
endif
