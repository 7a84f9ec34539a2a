lib_LTLIBRARIES += core/libqmat.la
include_HEADERS += core/include/qmat.h core/include/qmat_plugin.h
pkgconfig_DATA += core/qmat.pc
EXTRA_DIST += core/formats/make_codebooks.py

core_libqmat_la_SOURCES = \
	core/ops/arguments.c core/formats/block.h core/device/buffer.c core/device/cache.c core/common/clock.h core/common/error_bound.h core/formats/codebooks.c \
	core/formats/codebooks.h core/loader/context.c core/core.h core/formats/decode.c core/device/device.c core/common/parallel.h \
	core/common/folders.h core/formats/formats.c core/common/import.h core/selection/known_answer.c core/list/list.c core/loader/plugins.c \
	core/ops/mul_mat.c core/ops/multiply.c core/weights/packing.c core/common/log.c core/selection/select.c core/tuning/settings.c \
	core/list/slices.c core/common/status.h core/tuning/tuning.c core/tuning/tuning.h core/tuning/file.c core/tuning/file.h \
	core/tuning/text.c core/tuning/text.h core/weights/storage.c
core_libqmat_la_CPPFLAGS = $(AM_CPPFLAGS) -DQMAT_PLUGIN_DIR='"$(plugindir)"'
core_libqmat_la_LDFLAGS = -no-undefined -version-info 0:0:0 \
	-Wl,--version-script=$(top_srcdir)/core/exports.map
EXTRA_core_libqmat_la_DEPENDENCIES = core/exports.map
EXTRA_DIST += core/exports.map
