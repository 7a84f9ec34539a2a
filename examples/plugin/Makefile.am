plugin_LTLIBRARIES = example.la
example_la_SOURCES = plugin.c
example_la_CFLAGS = -Wall -Wextra $(QMAT_CFLAGS)
example_la_LDFLAGS = -module -avoid-version -export-symbols-regex '^qmat_plugin_entry$$'
example_la_LIBADD = $(QMAT_LIBS)

EXTRA_DIST = add.comp mat_vec.comp
BUILT_SOURCES = add.inc add.counters.inc mat_vec.inc
CLEANFILES = $(BUILT_SOURCES)

SUFFIXES = .comp .inc .counters.inc
.comp.inc:
	$(GLSLC) -O --target-env=vulkan1.2 -mfmt=num -I$(shaderdir) -o $@ $<
.comp.counters.inc:
	$(GLSLC) -O --target-env=vulkan1.2 -mfmt=num -I$(shaderdir) -DWITH_COUNTERS -o $@ $<

# After an upgrade of qmat, the shader must follow the packing's name in qmat_vulkan.h.
mat_vec.inc: $(shaderdir)/qmat_tiled.glsl
