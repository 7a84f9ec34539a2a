# Each file becomes a list of bytes, for plugins/opencl-adreno/sources.h to include. It starts with
# a #line, so that a driver's messages name the file.
OPENCL_FILES = \
	kernels/decode.cl kernels/interface.h kernels/mat_vec.cl kernels/mul_mat_image.cl \
	kernels/mul_mat_tiled.cl kernels/patch.cl kernels/plain.cl kernels/planes.cl \
	kernels/prelude.cl kernels/route.cl kernels/tile.cl kernels/to_image.cl
EXTRA_DIST += $(OPENCL_FILES)

if PLUGIN_OPENCL_ADRENO
OPENCL_BYTES = $(OPENCL_FILES:=.inc)
BUILT_SOURCES += $(OPENCL_BYTES)
CLEANFILES += $(OPENCL_BYTES)
$(OPENCL_BYTES): %.inc: %
	$(AM_V_GEN)$(MKDIR_P) kernels && { \
		echo 'SOURCE($(subst .,_,$(<F))'; \
		echo '#line 1 "$(<F)"' | cat - $< | od -An -v -td1 | sed 's/  */, /g'; \
		echo ')'; } >$@
endif
