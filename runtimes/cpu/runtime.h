#ifndef CPU_RUNTIME_H
#define CPU_RUNTIME_H

#include <qmat_plugin.h>

/* One device, whose lists take commands through cpu_list_add(). */
extern const struct qmat_runtime cpu_runtime;

#endif
