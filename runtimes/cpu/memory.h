/* The cpu device's memory is the host's. */
#ifndef CPU_MEMORY_H
#define CPU_MEMORY_H

#include <qmat_plugin.h>

uint64_t cpu_memory_bytes(void);

/* Memory that starts on a cache line, for the caller to free(). */
enum qmat_status cpu_allocate(uint64_t bytes, void **memory);

/* The start of a row in ggml's sense: one token of x or y, or one row of weights. */
static inline void *cpu_row(const struct qmat_operand *tensor, uint64_t i1, uint64_t i2,
                            uint64_t i3)
{
    return (char *) tensor->memory + tensor->offset + i1 * tensor->stride[1] +
           i2 * tensor->stride[2] + i3 * tensor->stride[3];
}

#endif
