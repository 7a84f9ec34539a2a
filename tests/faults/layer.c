#include "layer.h"

#include "core/common/status.h"
#include "tests/support/fixture.h"

#include <math.h>
#include <string.h>

enum {
    M = 40,
    K = 512,
    HEAD = 64,
    CELLS = K / HEAD,
    USED = 2,
    SHORT_STAGES = 7, /* enough for Vulkan's counters */
};

struct results {
    float product[M], attention[HEAD], routing[USED];
};

/* What the buffer holds. */
struct image {
    uint8_t blocks[M * K];
    float x[K];
    struct results results;
    int32_t ids[USED];
};

struct layer {
    qmat_buffer *pinned, *buffer;
    qmat_weights *weights;
    qmat_list *list;
};

#define PART(member, TYPE, ...) \
    TENSOR(it->buffer, offsetof(struct image, member), TYPE, __VA_ARGS__)

static enum qmat_status record(const struct layer *it, struct results *results)
{
    const struct qmat_tensor *x = PART(x, F32, K), *cache = PART(x, F32, HEAD, CELLS);
    const struct qmat_tensor *product = PART(results.product, F32, M);
    const struct qmat_fused_output *output = QMAT_PARAMS(qmat_fused_output, .weights = it->weights,
                                                         .y = product, .residual = PART(x, F32, M));
    TRY(qmat_list_copy(it->list, it->buffer, 0, it->pinned, 0, sizeof(struct image)));
    TRY(qmat_list_pack(it->list, it->weights, it->buffer, 0));
    TRY(qmat_list_fused_mul_mat(it->list,
                                QMAT_PARAMS(qmat_fused_mul_mat, .x = x, .outputs = {output},
                                            .norm = QMAT_PARAMS(qmat_norm_params, .epsilon = 1))));
    TRY(qmat_list_node(it->list,
                       QMAT_PARAMS(qmat_node, .opcode = QMAT_NODE_ATTENTION,
                                   .src = {PART(x, F32, HEAD), cache, cache},
                                   .dst = PART(results.attention, F32, HEAD),
                                   .params = QMAT_PARAMS(qmat_softmax_params, .scale = 0.01F))));
    TRY(qmat_list_node(
        it->list,
        QMAT_PARAMS(qmat_node, .opcode = QMAT_NODE_ROUTER, .src = {product},
                    .dst = PART(results.routing, F32, USED), .dst2 = PART(ids, I32, USED),
                    .params = QMAT_PARAMS(qmat_router_params, .gating = QMAT_GATING_SIGMOID))));
    TRY(qmat_list_timestamp(it->list));
    return qmat_list_read(it->list, it->buffer, offsetof(struct image, results), results,
                          sizeof *results);
}

/* In place, so that a stage that is lost or repeated shows in the product. */
static enum qmat_status record_short_stages(const struct layer *it, struct results *results)
{
    const struct qmat_tensor *product = PART(results.product, F32, M);
    for (int i = 0; i < SHORT_STAGES; i++)
        TRY(qmat_list_node(it->list,
                           QMAT_PARAMS(qmat_node, .opcode = QMAT_NODE_SCALE, .src = {product},
                                       .dst = product,
                                       .params = QMAT_PARAMS(qmat_scale_params, .scale = 2))));
    return qmat_list_read(it->list, it->buffer, offsetof(struct image, results), results,
                          sizeof *results);
}

static enum qmat_status compute(struct layer *it, qmat_device *device, const struct matrices *w,
                                const float *x, struct results *results)
{
    struct image *image;
    struct matrices unwritten = *w;
    unwritten.blocks = NULL;
    TRY(qmat_buffer_create_pinned(device, sizeof *image, &it->pinned, (void **) &image));
    memcpy(image->blocks, w->blocks, matrices_bytes(w));
    memcpy(image->x, x, sizeof image->x);
    TRY(qmat_buffer_create(device, sizeof *image, &it->buffer));
    TRY(matrices_upload(device, &unwritten, QMAT_OP_MUL_MAT | QMAT_OP_PACK, 0, &it->weights));
    TRY(qmat_list_create(device, &it->list));
    TRY(record(it, results));
    TRY(qmat_list_submit(it->list));
    TRY(qmat_list_get_timestamps(it->list, &(uint64_t){0}, 1));
    TRY(qmat_list_reset(it->list));
    TRY(record_short_stages(it, results));
    TRY(qmat_list_submit(it->list));
    return qmat_list_wait(it->list, QMAT_FOREVER);
}

/* A fault may cost a fused kernel its place, and the separate ops round differently. */
static bool agree(const float *got, const float *expected, size_t count)
{
    double error = 0, norm = 0;
    for (size_t i = 0; i < count; i++) {
        error += pow(got[i] - expected[i], 2);
        norm += pow(expected[i], 2);
    }
    return norm > 0 && sqrt(error / norm) < 1e-3;
}

enum qmat_status layer_run(qmat_device *device, const struct matrices *w, const float *x,
                           bool *wrong)
{
    static struct results expected;
    static bool known;
    struct results got = {0};
    struct layer it = {0};
    const enum qmat_status status = compute(&it, device, w, x, &got);
    qmat_list_destroy(it.list);
    qmat_weights_destroy(it.weights);
    qmat_buffer_destroy(it.buffer);
    qmat_buffer_destroy(it.pinned);
    TRY(status);
    if (!known)
        expected = got;
    known = true;
    *wrong |= !agree(got.product, expected.product, M) ||
              !agree(got.attention, expected.attention, HEAD) ||
              !agree(got.routing, expected.routing, USED);
    return QMAT_OK;
}
