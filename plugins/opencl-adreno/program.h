/* What the programs of products and of nodes share: their sources, options and workgroup limit. */
#ifndef QMAT_OPENCL_PROGRAM_H
#define QMAT_OPENCL_PROGRAM_H

#include "runtimes/opencl/ocl.h"

#define MIN_THREADS 16 /* that a workgroup must be able to have */

/* The build makes an .inc of each file in kernels/, which defines one of these. */
#define SOURCE(name, ...)                            \
    static const char name##_text[] = {__VA_ARGS__}; \
    static const struct ocl_text name = {name##_text, sizeof name##_text};

/* Large enough for every macro of a program with a value of ten digits. */
struct options {
    char text[1024];
};

/* The language, and the macros of common/prelude.cl that every kernel needs. */
void options_begin(struct options *options, const struct ocl_info *info, uint32_t threads,
                   bool wide);
void define(struct options *options, const char *name, int64_t value);

/* A kernel's own limit on its workgroup is known only once it is compiled. If the launch is over
 * it, this lowers `max_threads`, for the caller to compile again. */
enum qmat_status heed_kernel_limit(const struct ocl *gpu, const struct ocl_launch *launch,
                                   size_t *max_threads);

/* Records as many launches as `groups` workgroups take. Each gets its first workgroup's number in
 * its constants, at the byte `first_group_at`. */
enum qmat_status launch_grid(struct ocl_list *list, struct ocl_launch *launch, uint64_t groups,
                             size_t first_group_at);

/* Gives 1 for 0. */
static inline uint32_t round_down_pow2(uint64_t number)
{
    return 1U << (31 - __builtin_clz((uint32_t) MIN(number, UINT32_MAX) | 1));
}

static inline uint32_t round_up_pow2(uint32_t number)
{
    return round_down_pow2(2 * (uint64_t) number - 1);
}

#endif
