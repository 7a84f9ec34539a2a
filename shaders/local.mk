# Each shader becomes a list of SPIR-V words, for a C file to include. Formats and tile sizes are
# specialisation constants, so most variants are for a capability that a device may lack.
SHADER_INCLUDES = \
	shaders/mul_mat/interface.h shaders/mul_mat/common/prelude.glsl shaders/mul_mat/common/scratch.glsl \
	shaders/mul_mat/common/column_map.glsl shaders/mul_mat/common/operands.glsl shaders/mul_mat/coopmat1/fragments.glsl \
	shaders/format/codebook.glsl shaders/format/decode.glsl shaders/format/halves.glsl \
	shaders/format/records.glsl shaders/mul_mat/simt/arithmetic.glsl shaders/mul_mat/simt/weight_words.glsl
SHADER_FILES = $(SHADER_INCLUDES) \
	shaders/mul_mat/common/split_k_reduce.comp shaders/mul_mat/common/route.comp shaders/mul_mat/common/to_halves.comp \
	shaders/mul_mat/coopmat1/lane_order.comp shaders/mul_mat/coopmat1/mul_mat.comp shaders/mul_mat/coopmat2/mul_mat.comp \
	shaders/mul_mat/simt/encode.comp shaders/mul_mat/simt/mat_vec.comp shaders/mul_mat/simt/mul_mat.comp
EXTRA_DIST += $(SHADER_FILES)

SPIRV =
if HAVE_VULKAN
SPIRV += shaders/mul_mat/common/split_k_reduce.spv.inc shaders/mul_mat/common/route.spv.inc \
	shaders/mul_mat/simt/encode.f32.inc shaders/mul_mat/simt/mat_vec.f32.inc shaders/mul_mat/simt/mul_mat.f32.inc \
	shaders/mul_mat/simt/encode.f16.inc shaders/mul_mat/simt/mat_vec.f16.inc shaders/mul_mat/simt/mul_mat.f16.inc \
	shaders/mul_mat/common/to_halves.spv.inc shaders/mul_mat/simt/mul_mat.halves.inc
if GLSLC_INTEGER_DOT
SPIRV += shaders/mul_mat/simt/encode.int8.inc shaders/mul_mat/simt/mat_vec.int8.inc shaders/mul_mat/simt/mul_mat.int8.inc \
	shaders/mul_mat/simt/mat_vec.int16.inc
endif
endif
if HAVE_COOPMAT
SPIRV += shaders/mul_mat/coopmat1/lane_order.spv.inc shaders/mul_mat/coopmat1/mul_mat.narrow.inc \
	shaders/mul_mat/coopmat1/mul_mat.spv.inc shaders/mul_mat/coopmat2/mul_mat.spv16.inc
endif
BUILT_SOURCES += $(SPIRV)
CLEANFILES += $(SPIRV)

# The tarball has all of them in spirv/, with the checksums of what they were made from.
dist-hook: $(SPIRV)
	@test '$(HAVE_COOPMAT_TRUE)$(GLSLC_INTEGER_DOT_TRUE)' = '' || { \
	  echo 'A tarball carries every shader: make it where no Vulkan plugin is left out.' >&2; exit 1; }
	$(MKDIR_P) $(distdir)/spirv && cp --parents $(SPIRV) $(distdir)/spirv
	cd $(distdir) && sha256sum $(SHADER_FILES) >spirv/sources.sha256

if PREBUILT_SHADERS
CLEANFILES += shaders/unchanged.stamp
shaders/unchanged.stamp: $(SHADER_FILES)
	$(AM_V_GEN)(cd $(srcdir) && sha256sum --check --quiet spirv/sources.sha256) || { \
	  echo 'The shaders were changed: configure with --with-shaders=glslc.' >&2; exit 1; }
	@$(MKDIR_P) $(@D) && touch $@

$(SPIRV): shaders/unchanged.stamp
	$(AM_V_GEN)$(MKDIR_P) $(@D) && cat $(srcdir)/spirv/$@ >$@
else
$(SPIRV): $(SHADER_INCLUDES)
endif

COMPILE_SHADER = $(AM_V_GEN)$(MKDIR_P) $(@D) && $(GLSLC) -O -Werror -mfmt=num -I$(top_srcdir)/shaders -o $@

SUFFIXES = .comp .spv.inc .spv16.inc .f32.inc .f16.inc .int8.inc .int16.inc .halves.inc .narrow.inc
.comp.spv.inc:
	$(COMPILE_SHADER) --target-env=vulkan1.2 $<
.comp.narrow.inc:
	$(COMPILE_SHADER) --target-env=vulkan1.2 -DWITH_NARROW_LOOP $<
.comp.spv16.inc:
	$(COMPILE_SHADER) --target-env=vulkan1.3 $<
.comp.f32.inc:
	$(COMPILE_SHADER) --target-env=vulkan1.2 -DARITHMETIC=ARITHMETIC_F32 $<
.comp.f16.inc:
	$(COMPILE_SHADER) --target-env=vulkan1.2 -DARITHMETIC=ARITHMETIC_F16 $<
.comp.int8.inc:
	$(COMPILE_SHADER) --target-env=vulkan1.2 -DARITHMETIC=ARITHMETIC_INT8 $<
.comp.int16.inc:
	$(COMPILE_SHADER) --target-env=vulkan1.2 -DARITHMETIC=ARITHMETIC_INT16 $<
.comp.halves.inc:
	$(COMPILE_SHADER) --target-env=vulkan1.2 -DARITHMETIC=ARITHMETIC_HALVES $<
