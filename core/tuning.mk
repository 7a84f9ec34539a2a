core_libqmat_la_SOURCES += core/tuning.h
