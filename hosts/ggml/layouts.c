/* Lowers the ops that only lay elements out anew, as copies between views. */
#include "nodes.h"

static const char *add_copy(struct plan *plan, const struct qmat_tensor *from,
                            const struct qmat_tensor *to)
{
    struct step step;
    init_step(&step, STEP_NODE, QMAT_NODE_COPY);
    step.src[0] = *from;
    step.dst = *to;
    return add_node(plan, &step);
}

static const char *add_fill(struct plan *plan, const struct qmat_tensor *to, float value)
{
    const struct qmat_tensor *zero =
        QMAT_PARAMS(qmat_tensor, .buffer = plan->adapter->zero, .type = QMAT_TYPE_F32,
                    .dims = QMAT_MAX_DIMS, .shape = {1, 1, 1, 1});
    return add_scale(plan, zero, to, 0, value);
}

/* With no stride left at 0, so that a view keeps them. The type has no blocks. */
static struct qmat_tensor with_strides(struct qmat_tensor operand)
{
    uint64_t contiguous = ggml_type_size((enum ggml_type) operand.type);
    for (int i = 0; i < QMAT_MAX_DIMS; i++) {
        operand.stride[i] = operand.stride[i] ? operand.stride[i] : contiguous;
        contiguous = operand.stride[i] * operand.shape[i];
    }
    return operand;
}

/* Copies `source` into the part of `whole` that starts at the indices `first`. */
static const char *copy_into(struct plan *plan, const struct qmat_tensor *source,
                             const struct qmat_tensor *whole, const uint64_t *first)
{
    if (ggml_is_quantized((enum ggml_type) whole->type))
        return "the operands are quantized";
    struct qmat_tensor part = with_strides(*whole);
    memcpy(part.shape, source->shape, sizeof part.shape);
    for (int i = 0; i < QMAT_MAX_DIMS; i++)
        part.offset += first[i] * part.stride[i];
    return add_copy(plan, source, &part);
}

const char *lower_concat(struct plan *plan, const struct ggml_tensor *node)
{
    const int dim = node->op_params[0];
    struct qmat_tensor result, source = {0};
    uint64_t first[QMAT_MAX_DIMS] = {0};
    LOWER(take_result(plan, node, &result));
    for (int i = 0; i < 2; i++) {
        LOWER(take_source(plan, node->src[i], &source));
        LOWER(copy_into(plan, &source, &result, first));
        first[dim] += source.shape[dim];
    }
    return NULL;
}

/* The source only gives the shape. */
const char *lower_fill(struct plan *plan, const struct ggml_tensor *node)
{
    struct qmat_tensor result;
    LOWER(take_result(plan, node, &result));
    return add_fill(plan, &result, float_param(node, 0));
}

/* The parameters are the padding before and after each dimension. */
const char *lower_pad(struct plan *plan, const struct ggml_tensor *node)
{
    const int32_t *padding = node->op_params;
    struct qmat_tensor result, source;
    for (int i = 0; i < 2 * QMAT_MAX_DIMS; i++)
        if (padding[i] < 0)
            return "the padding is negative";
    LOWER(take_source(plan, node->src[0], &source));
    LOWER(take_result(plan, node, &result));
    LOWER(add_fill(plan, &result, 0));
    return copy_into(plan, &source, &result,
                     LENGTHS(padding[0], padding[2], padding[4], padding[6]));
}

/* Replaces the image with a temporary that has zeros on both sides of its first two dimensions. */
static const char *add_border(struct plan *plan, struct qmat_tensor *image, uint64_t x, uint64_t y)
{
    const struct qmat_tensor inside = *image;
    image->shape[0] += 2 * x;
    image->shape[1] += 2 * y;
    LOWER(make_temporary(plan, image));
    LOWER(add_fill(plan, image, 0));
    return copy_into(plan, &inside, image, LENGTHS(x, y));
}

/* In one dimension, the windows are one view of the signal, whose strides overlap. In two, each row
 * of the kernel in each image is such a view. The first source only gives the kernel's shape. */
const char *lower_im2col(struct plan *plan, const struct ggml_tensor *node)
{
    enum {
        STEP_X,
        STEP_Y,
        PAD_X,
        PAD_Y,
        DILATION_X,
        DILATION_Y,
        IS_2D
    };
    const int32_t *params = node->op_params;
    const bool is_2d = params[IS_2D];
    for (int i = 0; i <= is_2d; i++)
        if (params[STEP_X + i] < 1 || params[PAD_X + i] < 0 || params[DILATION_X + i] < 1)
            return "its windows do not advance";
    struct qmat_tensor image, result;
    LOWER(take_source(plan, node->src[1], &image));
    LOWER(take_result(plan, node, &result));
    if (params[PAD_X] || (is_2d && params[PAD_Y]))
        LOWER(add_border(plan, &image, params[PAD_X], is_2d ? params[PAD_Y] : 0));
    image = with_strides(image);

    const uint64_t width = node->src[0]->ne[0], height = is_2d ? node->src[0]->ne[1] : 1;
    const uint64_t *in = image.stride;
    const size_t *out = node->nb;
    const uint64_t shape[] = {width, image.shape[1 + is_2d], node->ne[1], node->ne[2]};
    const uint64_t windows[] = {params[DILATION_X] * in[0], in[1 + is_2d], params[STEP_X] * in[0],
                                is_2d ? params[STEP_Y] * in[1] : in[2]};
    for (int64_t batch = 0; batch < node->ne[3]; batch++) {
        for (uint64_t row = 0; row < height; row++) {
            struct qmat_tensor from = view_of(image, shape, windows);
            struct qmat_tensor to =
                view_of(result, shape, LENGTHS(0, width * height * out[0], out[1], out[2]));
            from.offset += batch * in[3] + row * params[DILATION_Y] * in[1];
            to.offset += batch * out[3] + row * width * out[0];
            LOWER(add_copy(plan, &from, &to));
        }
    }
    return NULL;
}
