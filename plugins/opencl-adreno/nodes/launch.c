/* Compiles a node's kernel, describes its operands, and records it. */
#include "node.h"

#include <string.h>

#include "kernels/common/interface.h.inc"
#include "kernels/common/prelude.cl.inc"
#include "kernels/format/blocks.cl.inc"
#include "kernels/node/params.h.inc"
#include "kernels/node/row_reduce.cl.inc"
#include "kernels/node/tensor.cl.inc"

/* Software devices only run tests, whose small shapes waste less work in small workgroups. */
#define SOFTWARE_THREADS 32

const struct ocl_text *const blocks_source = &blocks_cl;
const struct ocl_text *const row_reduce_source = &row_reduce_cl;

bool is_quantized(enum qmat_type type)
{
    const struct qmat_type_info *info = qmat_type_get(type);
    return info && info->block_weights > 1;
}

uint64_t unit_bytes(enum qmat_type type)
{
    if (type == QMAT_TYPE_I64)
        return sizeof(int64_t);
    return type == QMAT_TYPE_F32 || type == QMAT_TYPE_I32 ? sizeof(int32_t) : sizeof(int16_t);
}

cl_mem buffer_of(const struct qmat_operand *operand)
{
    return operand && operand->memory ? ocl_buffer(operand->memory) : NULL;
}

struct tensor tensor_of(const struct qmat_operand *operand)
{
    if (!operand)
        return (struct tensor){.length = {1, 1, 1, 1}, .type = ABSENT};
    const uint64_t unit = unit_bytes(operand->type), offset = operand->offset / unit;
    struct tensor tensor = {.offset = {(uint32_t) offset, (uint32_t) (offset >> 32)},
                            .type = operand->type};
    for (size_t i = 0; i < QMAT_MAX_DIMS; i++) {
        tensor.length[i] = operand->shape[i];
        tensor.stride[i] = operand->shape[i] > 1 ? operand->stride[i] / unit : 0;
    }
    const uint64_t starts = offset | tensor.stride[1] | tensor.stride[2] | tensor.stride[3];
    tensor.aligned = is_quantized(operand->type) ||
                     (tensor.stride[0] == 1 && (starts | tensor.length[0]) % 4 == 0);
    return tensor;
}

/* The kernels count threads and strides in 32 bits. Only offsets may have more. */
enum qmat_status tensor_fits(const struct qmat_operand *operand)
{
    if (!operand)
        return QMAT_OK;
    const uint64_t *shape = operand->shape;
    bool fits = shape[0] * shape[1] * shape[2] * shape[3] <= INT32_MAX;
    for (size_t i = 0; i < QMAT_MAX_DIMS; i++)
        fits &= shape[i] <= 1 || operand->stride[i] / unit_bytes(operand->type) <= UINT32_MAX;
    return fits ? QMAT_OK
                : FAIL(QMAT_UNSUPPORTED, "it takes under 2^31 elements, and strides under 2^32");
}

bool tensor_is_wide(const struct qmat_operand *operand)
{
    return buffer_of(operand) &&
           ocl_bytes(operand->memory) / unit_bytes(operand->type) > UINT32_MAX;
}

static bool needs_wide_indices(const struct ocl *gpu, const struct qmat_node_op *op)
{
    bool wide = tensor_is_wide(op->dst) || tensor_is_wide(op->dst2);
    for (size_t i = 0; i < QMAT_MAX_SOURCES; i++)
        wide |= tensor_is_wide(op->src[i]);
    return wide || qmat_setting_get(ocl_get_device(gpu), "adreno.wide", false);
}

enum qmat_status node_compile(struct ocl_list *list, const struct qmat_node_op *op,
                              const struct node_program *program, struct ocl_launch *launch)
{
    struct ocl *gpu = ocl_list_device(list);
    const struct ocl_info *info = ocl_get_info(gpu);
    struct options options;
    struct ocl_source source = {program->kernel, program->label, options.text,
                                .parts = {&interface_h, &prelude_cl, &params_h, &tensor_cl}};
    memcpy((void *) &source.parts[COMMON_PARTS], (const void *) program->parts,
           sizeof program->parts);
    size_t max_threads =
        MIN(info->max_threads,
            info->kind == QMAT_DEVICE_SOFTWARE ? SOFTWARE_THREADS : program->threads);
    do {
        launch->threads = round_down_pow2(max_threads);
        options_begin(&options, info, launch->threads, needs_wide_indices(gpu, op));
        for (size_t i = 0; i < COUNT(program->macros) && program->macros[i].name; i++)
            define(&options, program->macros[i].name, program->macros[i].value);
        TRY(ocl_kernel(gpu, &source, &launch->kernel));
        TRY(heed_kernel_limit(gpu, launch, &max_threads));
    } while (launch->threads > max_threads);
    return QMAT_OK;
}

struct grid grid_of_items(const uint64_t *shape, uint32_t width)
{
    return (struct grid){.length = {shape[0], shape[1], shape[2]},
                         .rows = shape[1] * shape[2] * shape[3],
                         .row_threads = howmany(shape[0], width)};
}

struct grid grid_of_rows(const uint64_t *shape, uint32_t width, const struct ocl_launch *launch)
{
    struct grid grid = grid_of_items(shape, width);
    grid.row_threads = MIN(round_up_pow2(grid.row_threads), launch->threads);
    return grid;
}

enum qmat_status node_launch_groups(struct ocl_list *list, struct ocl_launch *launch,
                                    const void *params, size_t bytes, uint64_t groups)
{
    memcpy(launch->constants, params, bytes);
    launch->constant_bytes = bytes;
    return launch_grid(list, launch, groups, offsetof(struct grid, first_group));
}

enum qmat_status node_launch(struct ocl_list *list, struct ocl_launch *launch, const void *params,
                             size_t bytes)
{
    const struct grid *grid = params;
    const uint64_t threads = (uint64_t) grid->rows * grid->row_threads;
    return node_launch_groups(list, launch, params, bytes, howmany(threads, launch->threads));
}
