READER_CPPFLAGS = $(AM_CPPFLAGS) -I$(top_srcdir)/reader/include

noinst_LTLIBRARIES += reader/libmapping.la
reader_libmapping_la_SOURCES = reader/mapping.c reader/mapping.h

lib_LTLIBRARIES += reader/libqmat-gguf.la
include_HEADERS += reader/include/qmat_gguf.h
pkgconfig_DATA += reader/qmat-gguf.pc
reader_libqmat_gguf_la_SOURCES = \
	reader/extents.c reader/header.c reader/metadata.c reader/model.c reader/names.c \
	reader/open.c reader/reader.h reader/types.c reader/verify.c
reader_libqmat_gguf_la_CPPFLAGS = $(READER_CPPFLAGS)
reader_libqmat_gguf_la_LIBADD = reader/libmapping.la core/libqmat.la
reader_libqmat_gguf_la_LDFLAGS = -no-undefined -version-info 0:0:0 $(call FIND_LIBRARIES_AT,.) \
	-Wl,--version-script=$(top_srcdir)/core/exports.map
EXTRA_reader_libqmat_gguf_la_DEPENDENCIES = core/exports.map
