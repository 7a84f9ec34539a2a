# Each file becomes a list of bytes, for opencl-adreno's mul_mat/sources.h to include. It starts
# with a #line, so that a driver's messages name the file.
OPENCL_FILES = \
	kernels/common/interface.h kernels/common/prelude.cl \
	kernels/format/decode.cl kernels/format/plain.cl kernels/format/planes.cl \
	kernels/mul_mat/mat_vec.cl kernels/mul_mat/mul_mat_image.cl kernels/mul_mat/mul_mat_tiled.cl \
	kernels/mul_mat/route.cl kernels/mul_mat/thread_tile.cl kernels/mul_mat/tile.cl \
	kernels/mul_mat/to_image.cl
EXTRA_DIST += $(OPENCL_FILES)

if PLUGIN_OPENCL_ADRENO
OPENCL_BYTES = $(OPENCL_FILES:=.inc)
BUILT_SOURCES += $(OPENCL_BYTES)
CLEANFILES += $(OPENCL_BYTES)
$(OPENCL_BYTES): %.inc: %
	$(AM_V_GEN)$(MKDIR_P) $(@D) && { \
		echo 'SOURCE($(subst .,_,$(<F))'; \
		echo '#line 1 "$(<F)"' | cat - $< | od -An -v -td1 | sed 's/  */, /g'; \
		echo ')'; } >$@
endif
