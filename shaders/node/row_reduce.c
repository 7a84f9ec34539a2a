#include "row_reduce.h"

#define MAX_UNROLL 4
#define MIN_THREADS 128
/* Without shuffles, every thread has an entry in each reduction buffer. */
#define MAX_THREADS_WITHOUT_SUBGROUPS 256

/* One row in decoding has a single SM, where every further warp repeats the addressing and the
 * reduction: on an H200, 256 threads norm a row of 4096 in 2.9 us, and 1024 in 3.5. Few sizes are
 * used, so that few pipelines are compiled. */
static const struct {
    uint32_t max_length, row_threads;
} sizes[] = {{128, 32},   {256, 32},   {1024, 128},  {2048, 256},
             {4096, 256}, {8192, 512}, {16384, 1024}};

static uint32_t choose_subgroup(const struct qmat_vk_info *gpu)
{
    return gpu->subgroup_size_control ? MAX(MIN(32, gpu->max_subgroup_size), gpu->min_subgroup_size)
                                      : 0;
}

uint32_t max_reduce_threads(const struct qmat_vk_info *gpu)
{
    const uint64_t limit = gpu->subgroup_size_control
                               ? (uint64_t) choose_subgroup(gpu) * gpu->max_subgroups
                               : MAX_THREADS_WITHOUT_SUBGROUPS;
    return power_of_2_below(MIN(limit, gpu->max_threads));
}

uint32_t plan_subgroups(struct launch *launch)
{
    const struct qmat_vk_info *gpu = qmat_vk_get_info(qmat_vk_of_list(launch->list));
    launch->constant[SUBGROUP] = choose_subgroup(gpu);
    return max_reduce_threads(gpu);
}

void plan_row_reduce(struct launch *launch, const struct qmat_node_op *op)
{
    const uint32_t max_threads = plan_subgroups(launch);
    const uint64_t length = op->src[0]->shape[0];
    size_t size = 0;
    while (size + 1 < COUNT(sizes) && length > sizes[size].max_length)
        size++;
    const uint32_t row_threads = MIN(sizes[size].row_threads, max_threads);
    const uint32_t unroll = MIN(sizes[size].max_length / 4 / MAX(row_threads, 1), MAX_UNROLL);

    /* The sinks of softmax are no rows. */
    const size_t sources = op->opcode == QMAT_NODE_SOFTMAX ? 2 : 3;
    bool aligned = op->dst->shape[0] != length || is_aligned(op->dst, 4 * item_bytes(op->dst));
    for (size_t i = 0; i < sources; i++)
        aligned &= !op->src[i] || is_aligned(op->src[i], 4 * item_bytes(op->src[i]));

    launch->threads_per_item = row_threads;
    launch->constant[THREADS] = MIN(MAX(row_threads, MIN_THREADS), max_threads);
    launch->constant[ROW_THREADS] = row_threads;
    launch->constant[UNROLL] = unroll;
    launch->constant[CHUNKED] = length > UINT64_C(4) * row_threads * unroll;
    launch->constant[ALIGNED] = aligned;
}
