plugin_LTLIBRARIES = example.la
example_la_SOURCES = plugin.c
example_la_CFLAGS = -Wall -Wextra $(QMAT_CFLAGS)
example_la_LDFLAGS = -module -avoid-version -export-symbols-regex '^qmat_plugin_entry$$'
example_la_LIBADD = $(QMAT_LIBS)

EXTRA_DIST = q4_0.comp
BUILT_SOURCES = q4_0.inc
CLEANFILES = q4_0.inc

q4_0.inc: q4_0.comp
	$(GLSLC) -O --target-env=vulkan1.2 -mfmt=num -o $@ $(srcdir)/q4_0.comp
