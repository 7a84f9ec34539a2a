/* copy, get_rows and set_rows. */
#include "node.h"

#include <string.h>
#include <sys/param.h>

static size_t block_length(enum qmat_type type)
{
    const struct qmat_type_info *info = qmat_type_get(type);
    return info ? info->block_weights : 1;
}

static size_t block_bytes(enum qmat_type type)
{
    const struct qmat_type_info *info = qmat_type_get(type);
    return info ? info->block_bytes : type == QMAT_TYPE_I64 ? sizeof(int64_t) : sizeof(int32_t);
}

/* Moves `count` elements from src[0] to dst. Within one type, the bytes stay as they are. */
static void move(const struct cpu_node *node, const char *from, char *to, size_t count,
                 float *temporary)
{
    const struct qmat_operand *src = &node->src[0], *dst = &node->dst;
    if (src->type != dst->type) {
        if (src->type != QMAT_TYPE_I32)
            cpu_load(src, from, count, temporary);
        for (size_t i = 0; src->type == QMAT_TYPE_I32 && i < count; i++)
            temporary[i] = (float) *(const int32_t *) (const void *) (from + i * src->stride[0]);
        cpu_store(dst, temporary, count, to);
        return;
    }
    const size_t bytes = block_bytes(src->type), blocks = count / block_length(src->type);
    const size_t run = src->stride[0] == bytes && dst->stride[0] == bytes ? blocks : 1;
    for (size_t i = 0; i < blocks; i += run)
        memcpy(to + i * dst->stride[0], from + i * src->stride[0], run * bytes);
}

static char *element_at(const struct qmat_operand *tensor, struct cpu_index at, uint64_t i0)
{
    return cpu_repeated_row(tensor, at) + i0 / block_length(tensor->type) * tensor->stride[0];
}

/* A row of dst may span several of src[0], or lie within one. */
void cpu_copy(const struct cpu_node *node, struct cpu_index at, float *const *temporary)
{
    const struct qmat_operand *src = &node->src[0], *dst = &node->dst;
    const uint64_t first =
        ((at.i3 * dst->shape[2] + at.i2) * dst->shape[1] + at.i1) * dst->shape[0];
    for (uint64_t done = 0, run; done < dst->shape[0]; done += run) {
        const uint64_t row = (first + done) / src->shape[0], i0 = (first + done) % src->shape[0];
        run = MIN(dst->shape[0] - done, src->shape[0] - i0);
        move(node, element_at(src, cpu_index_of(src, row), i0), element_at(dst, at, done), run,
             temporary[0]);
    }
}

uint64_t cpu_row_index(const struct qmat_operand *indices, struct cpu_index at)
{
    const void *index = element_at(indices, (struct cpu_index){at.i2, at.i3, 0}, at.i1);
    return (uint64_t) (indices->type == QMAT_TYPE_I64 ? *(const int64_t *) index
                                                      : *(const int32_t *) index);
}

void cpu_get_rows(const struct cpu_node *node, struct cpu_index at, float *const *temporary)
{
    const struct qmat_operand *table = &node->src[0];
    const uint64_t index = cpu_row_index(&node->src[1], at);
    char *to = cpu_repeated_row(&node->dst, at);
    if (index < table->shape[1])
        move(node, cpu_row(table, index, at.i2, at.i3), to, table->shape[0], temporary[0]);
    else
        memset(to, 0, table->shape[0] * block_bytes(node->dst.type));
}

void cpu_set_rows(const struct cpu_node *node, struct cpu_index at, float *const *temporary)
{
    const uint64_t index = cpu_row_index(&node->src[1], at);
    if (index < node->dst.shape[1])
        move(node, cpu_repeated_row(&node->src[0], at), cpu_row(&node->dst, index, at.i2, at.i3),
             node->dst.shape[0], temporary[0]);
}
