noinst_PROGRAMS += examples/host
examples_host_SOURCES = examples/host.c
examples_host_LDADD = core/libqmat.la

# These are built against an installed qmat, by tests/packaging.
EXTRA_DIST += examples/CMakeLists.txt examples/engine.py
EXTRA_DIST += examples/host.py examples/plugin/Makefile.am examples/plugin/configure.ac \
	examples/plugin/plugin.c examples/plugin/add.comp examples/plugin/mat_vec.comp

noinst_PROGRAMS += examples/engine
examples_engine_SOURCES = examples/engine.c
examples_engine_CPPFLAGS = $(READER_CPPFLAGS)
examples_engine_LDADD = reader/libqmat-gguf.la core/libqmat.la -lm
