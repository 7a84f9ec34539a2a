# Each file becomes a list of bytes, for opencl-adreno to include. It starts with a #line, so
# that a driver's messages name the file.
OPENCL_FILES = \
	kernels/common/interface.h kernels/common/prelude.cl \
	kernels/format/blocks.cl kernels/format/decode.cl kernels/format/plain.cl kernels/format/planes.cl \
	kernels/mul_mat/mat_vec.cl kernels/mul_mat/mul_mat_image.cl kernels/mul_mat/mul_mat_tiled.cl \
	kernels/mul_mat/route.cl kernels/mul_mat/thread_tile.cl kernels/mul_mat/tile.cl \
	kernels/mul_mat/to_image.cl kernels/mul_mat/sliced_k.cl \
	kernels/mul_mat/fused.h kernels/mul_mat/fused_mat_vec.cl \
	kernels/node/params.h kernels/node/row_reduce.cl kernels/node/tensor.cl \
	kernels/attention/attention.cl kernels/attention/merge.cl kernels/attention/partials.cl \
	kernels/copy/copy.cl kernels/copy/move.cl kernels/copy/quantize.cl \
	kernels/elementwise/activation.cl kernels/elementwise/binary.cl kernels/elementwise/functions.cl \
	kernels/norm/norm.cl kernels/reduce/reduce.cl kernels/rope/angles.cl kernels/rope/rope.cl \
	kernels/router/router.cl kernels/weighted_sum/weighted_sum.cl \
	kernels/softmax/logits.cl kernels/softmax/softmax.cl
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
