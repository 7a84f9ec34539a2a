EXTRA_DIST += tests/ggml/engine.py tests/ggml/archs.py tests/ggml/backend_ops.py tests/ggml/models.py \
	tests/ggml/perplexity.py tests/ggml/programs.py tests/ggml/refusals.sh tests/ggml/server.py \
	tests/ggml/soak.py tests/ggml/start_up.py tests/ggml/tiny_models.py
EXTRA_DIST += tests/ggml/opencl.sh tests/ggml/vulkan.sh

if HAVE_GGML_SOURCE
if HAVE_GGML
if PLUGIN_CPU
TESTS += tests/ggml/adapter.test tests/ggml/refusals.sh
check_PROGRAMS += tests/ggml/adapter.test
tests_ggml_adapter_test_SOURCES = tests/ggml/adapter.c tests/ggml/graphs.c tests/ggml/job.c \
	tests/ggml/fusion.c tests/ggml/job.h tests/ggml/offload.c tests/ggml/expert_sums.c tests/ggml/experts.c \
	tests/ggml/remote.c tests/ggml/routers.c tests/ggml/weights.c tests/support/tap.c
tests_ggml_adapter_test_CPPFLAGS = $(AM_CPPFLAGS) $(GGML_CFLAGS) \
	-DADAPTER_PATH='"$(abs_top_builddir)/hosts/ggml/.libs/libggml-qmat.so"'
tests_ggml_adapter_test_LDFLAGS = -export-dynamic
tests_ggml_adapter_test_LDADD = core/libqmat.la $(GGML_BASE_LIBS) -lggml-cpu -lm
TESTS += tests/ggml/faults.test
check_PROGRAMS += tests/ggml/faults.test
tests_ggml_faults_test_SOURCES = tests/ggml/faults.c tests/ggml/job.c tests/ggml/job.h
tests_ggml_faults_test_CPPFLAGS = $(tests_ggml_adapter_test_CPPFLAGS)
tests_ggml_faults_test_LDFLAGS = -export-dynamic
tests_ggml_faults_test_LDADD = tests/faults/libfaults.la $(tests_ggml_adapter_test_LDADD)
if PLUGIN_VULKAN_GENERIC_SIMT
TESTS += tests/ggml/vulkan.sh
endif
if PLUGIN_OPENCL_ADRENO
TESTS += tests/ggml/opencl.sh
endif
endif
endif
endif
