tools_qmat_SOURCES += \
	tools/check/blocks.c tools/check/blocks.h tools/check/check.c tools/check/check.h \
	tools/check/experts.c tools/check/limits.c tools/check/lists.c tools/check/packing.c \
	tools/check/plan.c tools/check/plan.h tools/check/properties.c tools/check/repeated.c \
	tools/check/repeated.h tools/check/test_devices.c tools/check/test_devices.h tools/check/shapes.c \
	tools/check/transfers.c tools/check/test_case.c tools/check/test_case.h tools/check/values.c
