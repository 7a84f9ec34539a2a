lib_LTLIBRARIES += core/libqmat.la
include_HEADERS += core/qmat.h core/qmat_plugin.h
pkgconfig_DATA += core/qmat.pc
EXTRA_DIST += core/make_codebooks.py

core_libqmat_la_SOURCES = \
	core/arguments.c core/block.h core/buffer.c core/cache.c core/clock.h core/codebooks.c \
	core/codebooks.h core/context.c core/core.h core/decode.c core/device.c core/errands.h \
	core/folders.h core/formats.c core/import.h core/known_answer.c core/list.c core/loader.c \
	core/mul_mat.c core/multiply.c core/packing.c core/report.c core/select.c core/settings.c \
	core/slices.c core/status.h core/tuning.c core/tuning.h core/tuning_file.c core/tuning_file.h \
	core/tuning_text.c core/tuning_text.h core/weights.c
core_libqmat_la_CPPFLAGS = $(AM_CPPFLAGS) -DQMAT_PLUGIN_DIR='"$(plugindir)"'
core_libqmat_la_LDFLAGS = -no-undefined -version-info 0:0:0 \
	-Wl,--version-script=$(top_srcdir)/core/exports.map
EXTRA_core_libqmat_la_DEPENDENCIES = core/exports.map
EXTRA_DIST += core/exports.map
