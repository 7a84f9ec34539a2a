# Each shader becomes a list of SPIR-V words, for a C file to include. Formats and tile sizes are
# specialisation constants, so most variants are for a capability that a device may lack.
#
# A folder's local.mk adds its GLSL to SHADER_FILES and what is compiled from it to SPIRV, and says
# which includes that depends on.
SHADER_FILES =
SPIRV =
EXTRA_DIST += $(SHADER_FILES)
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
endif

EXTRA_DIST += build-aux/compile-shader.sh
COMPILE_SHADER = $(AM_V_GEN)$(MKDIR_P) $(@D) && $(SHELL) $(top_srcdir)/build-aux/compile-shader.sh $@ \
	$(GLSLC) -O -Werror -I$(top_srcdir)/shaders

SUFFIXES = .comp .spv.inc .spv16.inc .f32.inc .f16.inc .int16.inc .narrow.inc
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
.comp.int16.inc:
	$(COMPILE_SHADER) --target-env=vulkan1.2 -DARITHMETIC=ARITHMETIC_INT16 $<
