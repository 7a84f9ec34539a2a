core_libqmat_la_SOURCES += \
	core/folders.h core/tuning.c core/tuning.h core/tuning_file.c core/tuning_file.h \
	core/tuning_text.c core/tuning_text.h
