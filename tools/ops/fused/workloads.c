/* What qmat bench times: the four fused products of a Llama layer, whose width is --k and whose
 * feed-forward width is --m. The defaults are those of an 8B model, and smaller on a processor. */
#include "fused.h"

#include "tools/cli/host.h"
#include "tools/harness/util.h"

#define HEAD_SIZE 128
#define HEADS_PER_KV_HEAD 4
#define WIDTH_MULTIPLE 256 /* of any block and of a head */
#define MAX_TOKENS 8192

enum part {
    PART_QKV,
    PART_OUTPUT,
    PART_GATE_UP,
    PART_DOWN,
    PARTS
};

static int64_t read_width(const struct arguments *arguments, enum option_id option,
                          const char *fallback)
{
    const int64_t width = (int64_t) option_number(arguments, option, fallback, QMAT_MAX_K / 2);
    if (width % WIDTH_MULTIPLE)
        usage_error("--m and --k must be multiples of %d for fused_mul_mat", WIDTH_MULTIPLE);
    return width;
}

static int64_t kv_width(int64_t width)
{
    return howmany(width / HEAD_SIZE, HEADS_PER_KV_HEAD) * HEAD_SIZE;
}

void fused_read_options(const struct arguments *arguments, struct workload *workload)
{
    if (workload->purpose == FOR_TUNING)
        usage_error("fused_mul_mat is tuned on a model's shapes: qmat tune MODEL.gguf");
    if (arguments->value[OPTION_BATCH] || arguments->value[OPTION_WEIGHT_BATCH])
        usage_error("fused_mul_mat has no batch dimensions");
    const bool slow = device_kind_is_slow(workload->device_kind);
    const int64_t width = read_width(arguments, OPTION_K, slow ? "512" : "4096");
    const int64_t hidden = read_width(arguments, OPTION_M, slow ? "1024" : "14336");
    workload->types = option_types(arguments, "q4_K");
    workload->ns = option_numbers(arguments, OPTION_N, slow ? "1,16" : "1,16,512", MAX_TOKENS);

    /* m counts the rows of all the matrices. */
    const int64_t shapes[PARTS][2] = {[PART_QKV] = {width + 2 * kv_width(width), width},
                                      [PART_OUTPUT] = {width, width},
                                      [PART_GATE_UP] = {2 * hidden, width},
                                      [PART_DOWN] = {width, hidden}};
    for (enum part part = 0; part < PARTS; part++) {
        workload_add_shape(workload, shapes[part][0], shapes[part][1]);
        workload->shapes[part].part = part;
    }
}

struct fused_case fused_workload_case(struct workload_shape shape, const char **name)
{
    static const char *const names[PARTS] = {"norm+qkv+rope+cache", "output+residual",
                                             "norm+gate+up+glu", "down+residual"};
    static const struct qmat_rope_params rope = {sizeof rope, .dims = HEAD_SIZE, .base = 500000};
    *name = names[shape.part];
    struct fused_case spec = {.k = shape.k, .epsilon = 1e-5F};
    spec.norm = shape.part == PART_QKV || shape.part == PART_GATE_UP;
    if (shape.part == PART_QKV) {
        const struct output_case cached = {(uint64_t) kv_width((int64_t) shape.k),
                                           .y_type = QMAT_TYPE_F16, .cache = true};
        spec.outputs[0].m = shape.k;
        spec.outputs[1] = spec.outputs[2] = cached;
        spec.outputs[0].rope = spec.outputs[1].rope = &rope;
        spec.outputs[0].head_size = spec.outputs[1].head_size = HEAD_SIZE;
    } else if (shape.part == PART_GATE_UP) {
        spec.outputs[0] = (struct output_case){shape.m / 2, .gate = QMAT_ACTIVATION_SILU};
    } else {
        spec.outputs[0] = (struct output_case){shape.m, .residual = true};
    }
    return spec;
}
