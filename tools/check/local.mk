tools_qmat_SOURCES += \
	tools/check/blocks.c tools/check/blocks.h tools/check/check.c tools/check/check.h \
	tools/check/experts.c tools/check/lists.c tools/check/packing.c tools/check/shapes.c \
	tools/check/trial.c tools/check/trial.h tools/check/values.c
