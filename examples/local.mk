noinst_PROGRAMS += examples/host
examples_host_SOURCES = examples/host.c
examples_host_LDADD = core/libqmat.la
