lib_LTLIBRARIES += core/libqmat.la
include_HEADERS += core/include/qmat.h core/include/qmat_plugin.h
pkgconfig_DATA += core/qmat.pc
cmakedir = $(libdir)/cmake/qmat
cmake_DATA = core/qmat-config.cmake core/qmat-config-version.cmake
EXTRA_DIST += core/formats/make_codebooks.py

core_libqmat_la_SOURCES = \
	core/common/assignments.h core/common/names.h \
	core/common/clock.h core/common/digest.c core/common/error_bound.h core/common/folders.h \
	core/common/import.h core/common/node_params.h core/common/recurrence.h \
	core/common/families.h core/common/parallel.h core/common/status.h \
	core/device/buffer.c core/device/cache.c core/device/device.c core/device/device.h \
	core/device/offers.c core/device/tensor.c \
	core/formats/block.h core/formats/codebooks.c core/formats/codebooks.h core/formats/decode.c \
	core/formats/formats.c core/formats/formats.h \
	core/list/fused.h core/list/record_fused.c core/ops/fused.c core/ops/lower_fused.c core/ops/lower_fused.h \
	core/selection/known_fused.c core/selection/known_pack.c core/ops/pack.c \
	core/list/experts.h core/list/operands.h core/list/record_experts.c core/ops/experts.c \
	core/ops/lower_experts.c core/selection/known_experts.c core/selection/verify_fused.c \
	core/selection/known_runs.c core/selection/known_runs.h \
	core/list/list.c core/list/list.h core/list/slices.c \
	core/loader/context.c core/loader/context.h core/loader/log.c core/loader/plugins.c \
	core/loader/process.c \
	core/ops/mul_mat.c core/ops/multiply.c core/ops/node.c core/ops/node_rules.c \
	core/ops/node_rules.h core/ops/shapes.h \
	core/selection/create_weights.c core/selection/known_node.c core/selection/known_product.c \
	core/selection/select.c core/selection/select.h core/selection/select_node.c \
	core/selection/known_product.h core/selection/verdict.c core/selection/verdict.h \
	core/selection/requirements.c core/selection/select_partial.c core/selection/verify_product.c \
	core/tuning/file.c core/tuning/file.h core/tuning/settings.c core/tuning/shape.c \
	core/tuning/shape.h core/tuning/state.h core/tuning/steering.c core/tuning/text.c \
	core/tuning/text.h core/tuning/tuning.c core/tuning/tuning.h \
	core/weights/packing.c core/weights/storage.c core/weights/weights.h core/weights/written.c
core_libqmat_la_CPPFLAGS = $(AM_CPPFLAGS) -DQMAT_PLUGIN_DIR='"$(plugindir)"'
core_libqmat_la_LDFLAGS = -no-undefined -version-info 1:0:1 \
	-Wl,--version-script=$(top_srcdir)/core/exports.map
EXTRA_core_libqmat_la_DEPENDENCIES = core/exports.map
EXTRA_DIST += core/exports.map
