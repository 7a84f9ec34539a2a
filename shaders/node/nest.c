#include "nest.h"

#include <string.h>

#define DEFAULT_THREADS 256

uint64_t item_bytes(const struct qmat_operand *operand)
{
    if (!operand)
        return 0;
    const struct qmat_type_info *type = qmat_type_get(operand->type);
    return type ? type->block_bytes : operand->type == QMAT_TYPE_I64 ? 8 : 4;
}

struct launch launch_begin(void *list, const struct nest_shader *kernel,
                           const struct qmat_node_op *op)
{
    const uint32_t limit = qmat_vk_get_info(qmat_vk_of_list(list))->max_threads;
    struct launch launch = {.list = list,
                            .kernel = kernel,
                            .constant = {[THREADS] = power_of_2_below(MIN(limit, DEFAULT_THREADS)),
                                         [DST_TYPE] = op->dst->type,
                                         [OPCODE] = op->opcode},
                            .constant_count = NODE_CONSTANT_COUNT,
                            .threads_per_item = 1};
    for (size_t i = 0; i < NEST_OPERANDS - 1; i++)
        launch.constant[SRC0_TYPE + i] = op->src[i] ? (uint32_t) op->src[i]->type : ABSENT;
    return launch;
}

/* Building */

static bool continues(const struct loop *outer, const struct loop *inner)
{
    for (size_t i = 0; i < NEST_OPERANDS; i++)
        if (outer->stride[i] != inner->stride[i] * inner->length)
            return false;
    return true;
}

void nest_add(struct nest *nest, struct loop loop)
{
    if (loop.length == 1)
        return;
    if (nest->depth > 0 && continues(&loop, &nest->loop[nest->depth - 1]))
        nest->loop[nest->depth - 1].length *= loop.length;
    else
        nest->loop[nest->depth++] = loop;
}

/* A dimension becomes one loop for each distinct length among the operands. An operand that has run
 * through its own length has the stride 0 in the loops further out. */
static void add_dimension(struct nest *nest, const struct qmat_operand *const *operand, size_t dim)
{
    for (uint64_t done = 1; done < operand[0]->shape[dim];) {
        struct loop loop = {0};
        uint64_t next = operand[0]->shape[dim];
        for (size_t i = 0; i < NEST_OPERANDS; i++) {
            if (!operand[i] || operand[i]->shape[dim] <= done)
                continue;
            next = MIN(next, operand[i]->shape[dim]);
            loop.stride[i] = operand[i]->stride[dim] * done;
        }
        loop.length = next / done;
        nest_add(nest, loop);
        done = next;
    }
}

void nest_add_operands(struct nest *nest, const struct qmat_operand *const operand[NEST_OPERANDS],
                       size_t first)
{
    for (size_t i = 0; i < NEST_OPERANDS; i++)
        nest->address[i] = address_or_0(operand[i]);
    for (size_t dim = first; dim < QMAT_MAX_DIMS; dim++)
        add_dimension(nest, operand, dim);
}

struct loop nest_remove(struct nest *nest, size_t index)
{
    const struct loop loop = nest->loop[index];
    nest->depth--;
    memmove(&nest->loop[index], &nest->loop[index + 1], (nest->depth - index) * sizeof loop);
    return loop;
}

void nest_sort(struct nest *nest)
{
    struct nest rest = *nest;
    nest->depth = 0;
    while (rest.depth > 0) {
        size_t least = 0;
        for (size_t i = 1; i < rest.depth; i++)
            if (rest.loop[i].stride[0] < rest.loop[least].stride[0])
                least = i;
        nest_add(nest, nest_remove(&rest, least));
    }
}

bool nest_is_aligned(const struct nest *nest, size_t operand, uint64_t bytes)
{
    uint64_t all = nest->address[operand] | nest->kernel_stride[operand];
    for (size_t i = 0; i < nest->depth; i++)
        all |= nest->loop[i].stride[operand];
    return all % bytes == 0;
}

bool nest_vectorize(struct nest *nest, const uint64_t bytes[NEST_OPERANDS], uint64_t width)
{
    if (nest->depth == 0 || nest->loop[0].length % width != 0)
        return false;
    struct nest wide = *nest;
    wide.loop[0].length /= width;
    for (size_t i = 0; i < NEST_OPERANDS; i++) {
        wide.loop[0].stride[i] *= width;
        if (nest->loop[0].stride[i] != bytes[i] ||
            (bytes[i] && !nest_is_aligned(&wide, i, bytes[i] * width)))
            return false;
    }
    if (wide.loop[0].length == 1)
        nest_remove(&wide, 0);
    *nest = wide;
    return true;
}

/* Recording */

/* From Granlund and Montgomery, "Division by invariant integers using multiplication". */
uint32_t magic_multiplier(uint32_t divisor)
{
    return (uint32_t) (((uint64_t) (power_of_2_above(divisor) - divisor) << 32) / divisor + 1);
}

/* Half of what a thread's 31-bit index and the grid can hold, which leaves room for the surplus. */
uint64_t launch_max_threads(const struct launch *launch)
{
    const uint32_t *limit = qmat_vk_get_info(qmat_vk_of_list(launch->list))->max_groups;
    const uint64_t most = UINT64_C(1) << 30;
    const uint64_t workgroups = MIN(MIN((uint64_t) limit[0] * limit[1], most) * limit[2], most);
    return MIN(workgroups * launch->constant[THREADS], most);
}

/* Must match the push constants in nest.glsl. */
static enum qmat_status dispatch_nest(const struct launch *launch, const struct nest *nest,
                                      uint64_t items)
{
    const struct nest_shader *kernel = launch->kernel;
    uint32_t words[QMAT_VK_MAX_ARGUMENT_BYTES / sizeof(uint32_t)];
    memcpy(words, launch->params, launch->params_bytes);
    size_t used = launch->params_bytes / sizeof *words;
    words[used++] = (uint32_t) items;
    for (size_t i = 0; i + 1 < kernel->dims; i++) {
        const uint32_t length = i < nest->depth ? (uint32_t) nest->loop[i].length : 1;
        words[used++] = length;
        words[used++] = magic_multiplier(length);
    }
    for (size_t operand = 0; operand < kernel->operands; operand++) {
        words[used++] = (uint32_t) nest->address[operand];
        words[used++] = (uint32_t) (nest->address[operand] >> 32);
        for (size_t i = 0; i < kernel->dims; i++)
            words[used++] = i < nest->depth ? (uint32_t) nest->loop[i].stride[operand] : 0;
    }
    const struct dispatch pass = {
        &kernel->shader,
        howmany(items * launch->threads_per_item, launch->constant[THREADS]),
        launch->constant,
        launch->constant_count,
        launch->constant[SUBGROUP],
        false};
    return record_dispatches(launch->list, &pass, 1,
                             &(struct push){.data = words, .bytes = used * sizeof *words});
}

/* Runs one loop on the host, `step` iterations to a dispatch. The dispatches are independent. */
/* NOLINTNEXTLINE(misc-no-recursion): each call shortens or removes a loop */
static enum qmat_status record_parts(const struct launch *launch, const struct nest *nest,
                                     size_t index, uint64_t step)
{
    const struct loop *loop = &nest->loop[index];
    for (uint64_t first = 0; first < loop->length; first += step) {
        struct nest part = *nest;
        for (size_t i = 0; i < NEST_OPERANDS; i++)
            part.address[i] += first * loop->stride[i];
        part.loop[index].length = MIN(step, loop->length - first);
        if (part.loop[index].length == 1)
            nest_remove(&part, index);
        TRY(record_nest(launch, &part));
    }
    return QMAT_OK;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
enum qmat_status record_nest(const struct launch *launch, const struct nest *nest)
{
    uint64_t items = 1;
    size_t shortest = 0, longest = 0;
    for (size_t i = 0; i < nest->depth; i++) {
        const struct loop *loop = &nest->loop[i];
        for (size_t operand = 0; operand < NEST_OPERANDS; operand++)
            if (loop->stride[operand] > UINT32_MAX)
                return record_parts(launch, nest, i, 1);
        items *= loop->length;
        shortest = loop->length <= nest->loop[shortest].length ? i : shortest;
        longest = loop->length >= nest->loop[longest].length ? i : longest;
    }
    if (nest->depth > launch->kernel->dims)
        return record_parts(launch, nest, shortest, 1);
    if (items > 1 && items > launch_max_threads(launch) / launch->threads_per_item)
        return record_parts(launch, nest, longest, howmany(nest->loop[longest].length, 2));
    return dispatch_nest(launch, nest, items);
}
