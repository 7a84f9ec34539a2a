CLI_TESTS = \
	tests/cli/test_bench.py tests/cli/test_check.py tests/cli/test_gguf_files.py \
	tests/cli/test_info.py tests/cli/test_mul.py tests/cli/test_nodes.py tests/cli/test_oracle.py \
	tests/cli/test_run.py tests/cli/test_usage.py
CLI_TESTS += tests/cli/test_engine.py tests/cli/test_report.py
EXTRA_DIST += $(CLI_TESTS) tests/cli/file_costs.py tests/cli/harness.py tests/cli/models.py \
	tests/cli/real_model.py

if HAVE_PYTHON
if PLUGIN_CPU
TESTS += $(CLI_TESTS)
check_LTLIBRARIES += tests/cli/tunable.la
tests_cli_tunable_la_SOURCES = tests/cli/tunable.c
tests_cli_tunable_la_LDFLAGS = $(PLUGIN_LDFLAGS) $(SHARED_UNINSTALLED)
tests_cli_tunable_la_LIBADD = plugins/cpu/libcpu.la core/libqmat.la
check_LTLIBRARIES += tests/cli/flawed_nodes.la
tests_cli_flawed_nodes_la_SOURCES = tests/cli/flawed_nodes.c
tests_cli_flawed_nodes_la_LDFLAGS = $(PLUGIN_LDFLAGS) $(SHARED_UNINSTALLED)
tests_cli_flawed_nodes_la_LIBADD = plugins/cpu/libcpu.la tools/harness/libharness.la core/libqmat.la
endif
endif
