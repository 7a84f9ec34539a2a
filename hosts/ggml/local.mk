EXTRA_DIST += hosts/ggml/shaped_model.py hosts/ggml/shapes.py hosts/ggml/small_model.py

if HAVE_GGML_SOURCE
# It is not linked to ggml, but takes the one that the program has loaded.
hostdir = $(plugindir)/hosts
host_LTLIBRARIES = hosts/ggml/libggml-qmat.la
hosts_ggml_libggml_qmat_la_SOURCES = \
	hosts/ggml/adapter.h hosts/ggml/buffer.c hosts/ggml/cache.c hosts/ggml/device.c \
	hosts/ggml/entry.c hosts/ggml/fallback.c hosts/ggml/nodes.c hosts/ggml/pinned.c \
	hosts/ggml/plan.c hosts/ggml/plan.h hosts/ggml/products.c hosts/ggml/profile.c \
	hosts/ggml/profile.h hosts/ggml/program.h hosts/ggml/record.c hosts/ggml/reorder.c \
	hosts/ggml/report.c hosts/ggml/steps.c hosts/ggml/store.h hosts/ggml/stream.c \
	hosts/ggml/fuse.c hosts/ggml/norm_rope.c hosts/ggml/experts.c hosts/ggml/precompile.c \
	hosts/ggml/timeline.c hosts/ggml/timeline.h \
	hosts/ggml/transfer.c hosts/ggml/version.c hosts/ggml/weights.c \
	hosts/ggml/own_memory.c hosts/ggml/resident.h hosts/ggml/room.c \
	hosts/ggml/layouts.c hosts/ggml/nodes.h hosts/ggml/recurrences.c hosts/ggml/reductions.c \
	hosts/ggml/pattern.c hosts/ggml/set_up.c hosts/ggml/router.c hosts/ggml/offload.c hosts/ggml/expert_sum.c
hosts_ggml_libggml_qmat_la_CPPFLAGS = \
	$(AM_CPPFLAGS) $(GGML_SOURCE_CFLAGS) -DBUILT_FOR_GGML='"$(GGML_VERSION)"'
hosts_ggml_libggml_qmat_la_LDFLAGS = -module -avoid-version -export-symbols-regex '^ggml_backend_init$$' \
	$(call FIND_LIBRARIES_AT,../..)
hosts_ggml_libggml_qmat_la_LIBADD = core/libqmat.la -lm
# Dependency tracking does not see that configure was given another ggml.
$(hosts_ggml_libggml_qmat_la_OBJECTS): Makefile
endif
