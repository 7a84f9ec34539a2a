# Test data, float64 references and timing. The library's tests and the benchmarks link this too.
noinst_LTLIBRARIES += tools/harness/libharness.la
tools_harness_libharness_la_SOURCES = \
	tools/harness/generate.c tools/harness/generate.h \
	tools/harness/guarded_tensor.c tools/harness/guarded_tensor.h \
	tools/harness/matrices.c tools/harness/matrices.h \
	tools/harness/op.h \
	tools/harness/operands.c tools/harness/operands.h \
	tools/harness/outliers.c tools/harness/outliers.h \
	tools/harness/problem.c tools/harness/problem.h \
	tools/harness/profiler.c tools/harness/profiler.h \
	tools/harness/reference.c tools/harness/reference.h \
	tools/harness/timing.c tools/harness/timing.h \
	tools/harness/util.c tools/harness/util.h \
	tools/ops/mul_mat/product.c tools/ops/mul_mat/product.h
tools_harness_libharness_la_LIBADD = core/libqmat.la -lm

# The op descriptors, and what their test cases and options call. The benchmarks link this too.
noinst_LTLIBRARIES += tools/ops/libops.la
tools_ops_libops_la_SOURCES = \
	tools/check/check.c tools/check/check.h \
	tools/check/transfers.c tools/check/transfers.h \
	tools/cli/host.c tools/cli/host.h \
	tools/cli/options.c tools/cli/options.h \
	tools/cli/text.c tools/cli/text.h \
	tools/cli/workload.c tools/cli/workload.h \
	tools/ops/registry.c tools/ops/registry.h
tools_ops_libops_la_LIBADD = tools/harness/libharness.la

tools_ops_libops_la_SOURCES += \
	tools/ops/mul_mat/blocks.c tools/ops/mul_mat/blocks.h \
	tools/ops/mul_mat/cases.c tools/ops/mul_mat/cases.h \
	tools/ops/mul_mat/check_experts.c \
	tools/ops/mul_mat/check_limits.c \
	tools/ops/mul_mat/check_lists.c \
	tools/ops/mul_mat/check_packing.c \
	tools/ops/mul_mat/check_properties.c \
	tools/ops/mul_mat/check_shapes.c \
	tools/ops/mul_mat/check_transfers.c \
	tools/ops/mul_mat/check_values.c \
	tools/ops/mul_mat/ops.c tools/ops/mul_mat/ops.h \
	tools/ops/mul_mat/repeated.c tools/ops/mul_mat/repeated.h \
	tools/ops/mul_mat/workloads.c

tools_ops_libops_la_SOURCES += \
	tools/ops/nodes/activation.c \
	tools/ops/nodes/attention.c tools/ops/nodes/attention.h \
	tools/ops/nodes/attention_cases.c \
	tools/ops/nodes/common_cases.c \
	tools/ops/nodes/compare.c tools/ops/nodes/compare.h \
	tools/ops/nodes/device_node.c tools/ops/nodes/device_node.h \
	tools/ops/nodes/elementwise.c \
	tools/ops/nodes/node.h \
	tools/ops/nodes/node_profiler.c tools/ops/nodes/node_profiler.h \
	tools/ops/nodes/norm.c \
	tools/ops/nodes/problem.c \
	tools/ops/nodes/quantize.c tools/ops/nodes/quantize.h \
	tools/ops/nodes/recurrence.c \
	tools/ops/nodes/reduce.c \
	tools/ops/nodes/rope.c \
	tools/ops/nodes/router.c \
	tools/ops/nodes/rows.c \
	tools/ops/nodes/run_case.c \
	tools/ops/nodes/softmax.c tools/ops/nodes/softmax.h \
	tools/ops/nodes/ssm_conv.c tools/ops/nodes/weighted_sum.c \
	tools/ops/nodes/workloads.c

tools_ops_libops_la_SOURCES += \
	tools/ops/fused/cases.c tools/ops/fused/device.c tools/ops/fused/fused.h \
	tools/ops/fused/problem.c tools/ops/fused/reference.c tools/ops/fused/workloads.c \
	tools/ops/fused/run_case.c tools/ops/fused/run_case.h \
	tools/ops/experts/cases.c tools/ops/experts/device.c tools/ops/experts/experts.h tools/ops/experts/problem.c

bin_PROGRAMS += tools/qmat
tools_qmat_SOURCES = \
	tools/check/partial_plugin.c tools/check/partial_plugin.h \
	tools/check/plan.c tools/check/plan.h \
	tools/check/test_devices.c tools/check/test_devices.h \
	tools/cli/json.c tools/cli/json.h \
	tools/cli/main.c \
	tools/cli/model_workload.c tools/cli/model_workload.h \
	tools/cli/redact.c tools/cli/redact.h \
	tools/cli/table.c tools/cli/table.h \
	tools/commands/bench.c tools/commands/bench_model.c \
	tools/commands/bench_rows.c tools/commands/bench_rows.h \
	tools/commands/check.c \
	tools/commands/info.c \
	tools/commands/mul.c \
	tools/commands/report.c \
	tools/commands/run.c tools/commands/run_report.c tools/commands/run_report.h \
	tools/commands/tune.c \
	tools/files/file.c tools/files/file.h \
	tools/files/model.c tools/files/model.h \
	tools/files/model_heads.c tools/files/model_heads.h \
	tools/files/model_ops.c tools/files/model_ops.h \
	tools/files/npy.c tools/files/npy.h \
	tools/files/sweep.c tools/files/sweep.h \
	tools/tune/ab_timing.c tools/tune/ab_timing.h \
	tools/tune/search.c tools/tune/search.h \
	tools/tune/timed_op.c tools/tune/timed_op.h \
	tools/tune/tune_model.c tools/tune/tune_types.c \
	tools/tune/tuner.c tools/tune/tuner.h
tools_qmat_CPPFLAGS = $(READER_CPPFLAGS) $(CJSON_CFLAGS)
tools_qmat_LDFLAGS = $(call FIND_LIBRARIES_AT,$(BIN_TO_LIB))
tools_qmat_LDADD = tools/ops/libops.la reader/libmapping.la reader/libqmat-gguf.la core/libqmat.la \
	$(CJSON_LIBS)
