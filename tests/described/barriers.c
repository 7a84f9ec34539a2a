/* The exact sequence of dispatches, copies, barriers and submissions that reaches a Vulkan queue.
 * Results cannot show a missing barrier, because lavapipe runs one command at a time.
 * barriers.sh runs this program, and barrier_mutants.sh shows that it can fail. */
#include "tests/support/tap.h"
#include "trace.h"

#include <qmat_vulkan.h>

/* Lines of the trace: see trace.h. */
#define AFTER_SHADERS "barrier compute: shader-write -> "
#define AFTER_COPIES "barrier transfer: transfer-write -> "
#define AFTER_BOTH "barrier compute transfer: shader-write transfer-write -> "
#define SHADERS_WAIT "compute: shader-read shader-write\n"
#define COPIES_WAIT "transfer: transfer-read transfer-write\n"
#define BOTH_WAIT "compute transfer: shader-read shader-write transfer-read transfer-write\n"
#define HOST_WAITS "host: host-read\n"
#define BARRIER AFTER_SHADERS SHADERS_WAIT
#define COPY "copy\n"
#define MAT_VEC "mat_vec\n"
#define PASS(kernel, scratch) #kernel " in scratch " #scratch "\n"
#define TWO_PASSES(scratch) PASS(to_floats, scratch) BARRIER PASS(simt, scratch)
#define SPLIT_KV(kernel, scratch) PASS(kernel, scratch) BARRIER PASS(attention_reduce, scratch)

/* Brings the arguments of fused products to the device. */
#define ARGUMENTS COPY AFTER_COPIES SHADERS_WAIT

/* Every submission starts by waiting for all that was submitted before it. */
#define SUBMISSION(commands) AFTER_BOTH BOTH_WAIT commands "submit\n"

#define GENERIC "vulkan-generic-simt"
#define NVIDIA "vulkan-nvidia-coopmat2"
#define NO_KNOWN_ANSWERS "core.known_answers=0"

enum {
    K = 2048, /* and m, so that one op's result can be the next one's input */
    EXPERTS = 2,
    BATCH = 64, /* too many tokens for mat-vec */
    TENSOR_BYTES = sizeof(float) * K * BATCH,
    TENSORS = 16,
};

static qmat_context *context;
static qmat_device *device;
static qmat_weights *matrix, *experts;
static qmat_buffer *buffer; /* tensors 0, 1, 2 and so on, back to back */
static qmat_list *list;
static char host_memory[TENSORS * TENSOR_BYTES];

static void probe_device(const char *name, const char *plugin, const char *settings,
                         const void *native)
{
    MUST(qmat_device_open(context,
                          QMAT_PARAMS(qmat_device_params, .device = name, .plugin = plugin,
                                      .settings = settings, .native = native),
                          &device));
}

/* Leaves the trace empty. */
static void create_operands(void)
{
    MUST(qmat_weights_create(
        device,
        QMAT_PARAMS(qmat_weights_params, .type = QMAT_TYPE_Q4_0, .dims = 2, .shape = {K, K}),
        &matrix));
    MUST(qmat_weights_create(device,
                             QMAT_PARAMS(qmat_weights_params, .type = QMAT_TYPE_Q4_0, .dims = 3,
                                         .shape = {K, K, EXPERTS}),
                             &experts));
    static const char blocks[(size_t) K * K * EXPERTS];
    MUST(qmat_weights_write(matrix, 0, K, blocks));
    MUST(qmat_weights_write(experts, 0, (uint64_t) K * EXPERTS, blocks));
    trace_clear();
    MUST(qmat_buffer_create(device, sizeof host_memory, &buffer));
    MUST(qmat_list_create(device, &list));
}

static void open_device(const char *name, const char *plugin, const char *settings,
                        const void *native)
{
    probe_device(name, plugin, settings, native);
    create_operands();
}

static void close_device(void)
{
    qmat_list_destroy(list);
    qmat_buffer_destroy(buffer);
    qmat_weights_destroy(experts);
    qmat_weights_destroy(matrix);
    qmat_device_close(device);
}

/* Ops. They name tensors by number, the destination first. */

#define TENSOR(number, TYPE, ...)                                                           \
    QMAT_PARAMS(qmat_tensor, .buffer = buffer, .offset = (uint64_t) (number) *TENSOR_BYTES, \
                .type = (TYPE), .dims = 3, .shape = {__VA_ARGS__})

static void mul_mat(uint64_t y, uint64_t x, uint64_t n)
{
    MUST(qmat_list_mul_mat(list, QMAT_PARAMS(qmat_mul_mat, .weights = matrix,
                                             .x = TENSOR(x, QMAT_TYPE_F32, K, n, 1),
                                             .y = TENSOR(y, QMAT_TYPE_F32, K, n, 1))));
}

static void mat_vec(uint64_t y, uint64_t x)
{
    mul_mat(y, x, 1);
}

static void plain_mat_vec(uint64_t y, uint64_t w, uint64_t x)
{
    MUST(qmat_list_mul_mat(list, QMAT_PARAMS(qmat_mul_mat, .w = TENSOR(w, QMAT_TYPE_F32, K, 1, 1),
                                             .x = TENSOR(x, QMAT_TYPE_F32, K, 1, 1),
                                             .y = TENSOR(y, QMAT_TYPE_F32, 1, 1, 1))));
}

static void mul_mat_id(uint64_t y, uint64_t x, uint64_t ids, uint64_t n)
{
    MUST(qmat_list_mul_mat_id(list, QMAT_PARAMS(qmat_mul_mat_id, .weights = experts,
                                                .x = TENSOR(x, QMAT_TYPE_F32, K, 1, n),
                                                .ids = TENSOR(ids, QMAT_TYPE_I32, 1, n, 1),
                                                .y = TENSOR(y, QMAT_TYPE_F32, K, 1, n))));
}

/* One query of 8 heads, on a cache of 512 keys that serves as the values too. */
static void attention(uint64_t y, uint64_t q, uint64_t cache)
{
    const struct qmat_tensor *keys = TENSOR(cache, QMAT_TYPE_F16, 64, 512, 2);
    MUST(qmat_list_node(list, QMAT_PARAMS(qmat_node, .opcode = QMAT_NODE_ATTENTION,
                                          .src = {TENSOR(q, QMAT_TYPE_F32, 64, 1, 8), keys, keys},
                                          .dst = TENSOR(y, QMAT_TYPE_F32, 64, 1, 8),
                                          .params = QMAT_PARAMS(qmat_softmax_params, .scale = 1))));
}

/* The four fused products of a layer. Tensor 0 is the residual stream, and 1 the cache. */

#define OUTPUT(Y, ...) QMAT_PARAMS(qmat_fused_output, .weights = matrix, .y = (Y), __VA_ARGS__)
#define ROWS(number) TENSOR(number, QMAT_TYPE_F32, K, n, 1)
#define NORM .norm = QMAT_PARAMS(qmat_norm_params, .epsilon = 1)

static void fused(const struct qmat_fused_mul_mat *op)
{
    MUST(qmat_list_fused_mul_mat(list, op));
}

static void fused_qkv(uint64_t n)
{
#define ROPE                                                                          \
    .rope = QMAT_PARAMS(qmat_rope_params, .dims = 64, .base = 1e4F), .head_size = 64, \
    .positions = TENSOR(6, QMAT_TYPE_I32, n, 1, 1)
#define INDICES .indices = TENSOR(7, QMAT_TYPE_I64, n, 1, 1)
    fused(QMAT_PARAMS(qmat_fused_mul_mat, .x = ROWS(0), NORM,
                      .outputs = {OUTPUT(ROWS(2), ROPE),
                                  OUTPUT(TENSOR(1, QMAT_TYPE_F16, K, BATCH, 1), ROPE, INDICES),
                                  OUTPUT(TENSOR(5, QMAT_TYPE_F16, K, BATCH, 1), INDICES)}));
}

static void fused_residual(uint64_t x, uint64_t n)
{
    fused(QMAT_PARAMS(qmat_fused_mul_mat, .x = ROWS(x),
                      .outputs = {OUTPUT(ROWS(0), .residual = ROWS(0))}));
}

static void fused_gate(uint64_t n)
{
    const struct qmat_activation_params *silu =
        QMAT_PARAMS(qmat_activation_params, .function = QMAT_ACTIVATION_SILU);
    fused(QMAT_PARAMS(qmat_fused_mul_mat, .x = ROWS(0), NORM,
                      .outputs = {OUTPUT(ROWS(4), .gate = matrix, .activation = silu)}));
}

static void fused_experts(uint64_t n)
{
    MUST(qmat_list_experts(
        list,
        QMAT_PARAMS(qmat_experts, .x = ROWS(2), .ids = TENSOR(6, QMAT_TYPE_I32, EXPERTS, n, 1),
                    .router_weights = TENSOR(7, QMAT_TYPE_F32, EXPERTS, n, 1), .gate = experts,
                    .up = experts, .down = experts, .y = ROWS(0), .residual = ROWS(0),
                    .activation =
                        QMAT_PARAMS(qmat_activation_params, .function = QMAT_ACTIVATION_SILU))));
}

static void copy(uint64_t to, uint64_t from)
{
    MUST(
        qmat_list_copy(list, buffer, to * TENSOR_BYTES, buffer, from * TENSOR_BYTES, TENSOR_BYTES));
}

static void upload(uint64_t to)
{
    MUST(qmat_list_write(list, buffer, to * TENSOR_BYTES, host_memory, TENSOR_BYTES));
}

static void download(uint64_t from)
{
    MUST(qmat_list_read(list, buffer, from * TENSOR_BYTES, host_memory + TENSOR_BYTES,
                        TENSOR_BYTES));
}

/* A test point: submits the ops that were recorded since the last one. */
static void expect(const char *name, const char *expected)
{
    trace_clear();
    MUST(qmat_list_submit(list));
    trace_expect(name, expected);
    MUST(qmat_list_reset(list));
}

static void test_dependent_ops(void)
{
    mat_vec(1, 0), mat_vec(2, 1);
    expect("read after write", SUBMISSION(MAT_VEC BARRIER MAT_VEC));
    mat_vec(1, 0), mat_vec(0, 2);
    expect("write after read", SUBMISSION(MAT_VEC BARRIER MAT_VEC));
    mat_vec(1, 0), mat_vec(1, 2);
    expect("write after write", SUBMISSION(MAT_VEC BARRIER MAT_VEC));
    mat_vec(1, 0), plain_mat_vec(2, 1, 0);
    expect("a plain matrix is read after it is written", SUBMISSION(MAT_VEC BARRIER MAT_VEC));
    mat_vec(1, 0), mul_mat_id(2, 0, 1, 1);
    expect("ids are read after they are written", SUBMISSION(MAT_VEC BARRIER MAT_VEC));
    mat_vec(1, 0), mat_vec(2, 0), mat_vec(3, 1), mat_vec(4, 2);
    expect("one barrier serves all ops before it",
           SUBMISSION(MAT_VEC MAT_VEC BARRIER MAT_VEC MAT_VEC));
}

static void test_independent_ops(void)
{
    mat_vec(1, 0), mat_vec(3, 2);
    expect("ops on different tensors", SUBMISSION(MAT_VEC MAT_VEC));
    mat_vec(1, 0), mat_vec(2, 0), mat_vec(3, 0);
    expect("ops that share an input", SUBMISSION(MAT_VEC MAT_VEC MAT_VEC));
    upload(2), mat_vec(1, 0), copy(3, 0), copy(4, 0);
    expect("copies beside an op, to adjacent tensors", SUBMISSION(COPY MAT_VEC COPY COPY));
}

static void test_passes(void)
{
    MUST(qmat_device_set(device, "simt.splits=2"));
    mul_mat(1, 0, BATCH);
    expect("conversion, product and split-k reduction",
           SUBMISSION(TWO_PASSES(A) BARRIER PASS(join_splits, A)));
    mul_mat_id(1, 0, 2, BATCH);
    expect("routing, conversion, product and split-k reduction",
           SUBMISSION(PASS(route, A) BARRIER TWO_PASSES(A) BARRIER PASS(join_splits, A)));

    MUST(qmat_device_set(device, "simt.splits=1"));
    mul_mat(1, 0, BATCH);
    expect("conversion and product", SUBMISSION(TWO_PASSES(A)));
    mul_mat(1, 0, BATCH), mul_mat(2, 1, BATCH);
    expect("a conversion waits for the product that it reads",
           SUBMISSION(TWO_PASSES(A) BARRIER TWO_PASSES(B)));
    /* The barrier inside the second op is what separates the two uses of A. */
    mul_mat(1, 0, BATCH), mul_mat(2, 0, BATCH), mul_mat(3, 0, BATCH);
    expect("independent ops alternate between two scratch buffers",
           SUBMISSION(TWO_PASSES(A) TWO_PASSES(B) TWO_PASSES(A)));
}

static void test_attention(void)
{
    MUST(qmat_device_set(device, "attention.splits=1"));
    mat_vec(1, 0), attention(2, 0, 1), mat_vec(3, 2);
    expect("attention waits for its cache",
           SUBMISSION(MAT_VEC BARRIER "attention_simt\n" BARRIER MAT_VEC));
    MUST(qmat_device_set(device, "attention.splits=2"));
    attention(2, 0, 1), attention(3, 0, 1);
    expect("attention and its split-kv reduction",
           SUBMISSION(SPLIT_KV(attention_simt, A) SPLIT_KV(attention_simt, B)));
}

/* Rows of 6 and of 4 that both have gaps share no loop, so the copy goes through scratch. */
static void test_reshaping_copy(void)
{
    struct qmat_tensor *from = TENSOR(0, QMAT_TYPE_F32, 6, 2, 1),
                       *to = TENSOR(1, QMAT_TYPE_F32, 4, 3, 1);
    from->stride[1] = to->stride[1] = 32;
    MUST(qmat_list_node(
        list, QMAT_PARAMS(qmat_node, .opcode = QMAT_NODE_COPY, .src = {from}, .dst = to)));
    expect("a reshaping copy waits for its contiguous form", SUBMISSION("copy\n" BARRIER "copy\n"));
}

static void test_copies_in_lists(void)
{
    upload(0), mat_vec(1, 0), download(1);
    expect("upload, op and download", SUBMISSION(COPY AFTER_COPIES SHADERS_WAIT MAT_VEC AFTER_BOTH
                                                     COPIES_WAIT COPY AFTER_BOTH HOST_WAITS));
    mat_vec(1, 0), upload(0);
    expect("an upload waits for a reader", SUBMISSION(MAT_VEC AFTER_SHADERS COPIES_WAIT COPY));
    download(1), mat_vec(1, 0);
    expect("an op waits for a download of what it overwrites",
           SUBMISSION(COPY AFTER_COPIES SHADERS_WAIT MAT_VEC AFTER_BOTH HOST_WAITS));
    copy(1, 0), copy(2, 1);
    expect("a copy waits for its source", SUBMISSION(COPY AFTER_COPIES COPIES_WAIT COPY));
    copy(1, 0), copy(0, 2);
    expect("a copy waits for a reader", SUBMISSION(COPY AFTER_COPIES COPIES_WAIT COPY));
    copy(1, 0), mat_vec(2, 0), mat_vec(3, 2);
    expect("a barrier covers both stages if both were busy",
           SUBMISSION(COPY MAT_VEC AFTER_BOTH SHADERS_WAIT MAT_VEC));
    mat_vec(1, 0), mat_vec(2, 1), copy(3, 1);
    expect("a barrier for shaders does not stand in for one for copies",
           SUBMISSION(MAT_VEC BARRIER MAT_VEC AFTER_SHADERS COPIES_WAIT COPY));
}

static void test_pinned_memory(void)
{
    qmat_buffer *pinned;
    void *data;
    MUST(qmat_buffer_create_pinned(device, TENSOR_BYTES, &pinned, &data));
    MUST(qmat_list_copy(list, buffer, 0, pinned, 0, TENSOR_BYTES));
    expect("a copy from pinned memory", SUBMISSION(COPY));
    MUST(qmat_list_copy(list, pinned, 0, buffer, 0, TENSOR_BYTES));
    expect("the host waits for a copy into pinned memory", SUBMISSION(COPY AFTER_BOTH HOST_WAITS));
    qmat_buffer_destroy(pinned);
}

static void test_submissions(void)
{
    expect("an empty list", SUBMISSION(""));
    mat_vec(1, 0), mat_vec(2, 1);
    trace_clear();
    MUST(qmat_list_submit(list));
    MUST(qmat_list_submit(list));
    trace_expect("a list that is submitted twice",
                 SUBMISSION(MAT_VEC BARRIER MAT_VEC) SUBMISSION(MAT_VEC BARRIER MAT_VEC));
    MUST(qmat_list_reset(list));
    mat_vec(3, 2);
    expect("a reset forgets dependencies", SUBMISSION(MAT_VEC));
}

static void test_cut_lists(void)
{
    /* This is the work of two mat-vecs, each counted as 8 tokens, or of 16 tokens. */
    open_device("RX 470", GENERIC,
                NO_KNOWN_ANSWERS ",core.max_work=26,mat_vec.limit=1,simt.splits=1", NULL);
    mat_vec(1, 0), mat_vec(2, 1), mat_vec(3, 2), mat_vec(4, 3), download(4);
    expect("a cut list has its barriers in each submission, and the host's in the last",
           SUBMISSION(MAT_VEC BARRIER MAT_VEC) SUBMISSION(
               MAT_VEC BARRIER MAT_VEC AFTER_SHADERS COPIES_WAIT COPY AFTER_BOTH HOST_WAITS));
    mul_mat(1, 0, 48);
    expect("one op is cut by tokens",
           SUBMISSION(TWO_PASSES(A)) SUBMISSION(TWO_PASSES(B)) SUBMISSION(TWO_PASSES(A)));
    mat_vec(1, 0);
    expect("submissions of an earlier recording are not repeated", SUBMISSION(MAT_VEC));
    close_device();
}

static void test_immediate_transfers(void)
{
    const uint64_t two_chunks = (4 << 20) + 1;
    MUST(qmat_buffer_write(buffer, 0, host_memory, 1));
    trace_expect("an immediate write", SUBMISSION(COPY));
    MUST(qmat_buffer_read(buffer, 0, host_memory, 1));
    trace_expect("an immediate read", SUBMISSION(COPY AFTER_COPIES HOST_WAITS));
    MUST(qmat_buffer_write(buffer, 0, host_memory, two_chunks));
    trace_expect("a write larger than the staging buffer", SUBMISSION(COPY) SUBMISSION(COPY));
    MUST(qmat_buffer_read(buffer, 0, host_memory, two_chunks));
    trace_expect("a read larger than the staging buffer",
                 SUBMISSION(COPY AFTER_COPIES HOST_WAITS) SUBMISSION(COPY AFTER_COPIES HOST_WAITS));
}

static void test_scratch_without_passes(void)
{
    open_device("RX 470", "one-pass", NO_KNOWN_ANSWERS, NULL);
    mat_vec(1, 0), mat_vec(2, 0), mat_vec(3, 0);
    expect("the runtime separates uses of scratch if the ops do not",
           SUBMISSION(PASS(one_pass, A) BARRIER PASS(one_pass, B) BARRIER PASS(one_pass, A)));
    mat_vec(1, 0), mat_vec(2, 1);
    expect("a dependency and scratch share one barrier",
           SUBMISSION(PASS(one_pass, A) BARRIER PASS(one_pass, B)));
    close_device();
}

static void test_tensor_cores(void)
{
    trace_clear();
    probe_device("RTX 3070", NVIDIA, NO_KNOWN_ANSWERS, NULL);
    trace_expect("a probe kernel runs between its upload and its download",
                 SUBMISSION(COPY AFTER_COPIES SHADERS_WAIT
                            "lane_order\n" AFTER_BOTH COPIES_WAIT COPY AFTER_BOTH HOST_WAITS));
    create_operands();
    MUST(qmat_device_set(device, "mma.splits=2"));
    mul_mat_id(1, 0, 2, BATCH);
    expect("the passes around the tensor-core kernel",
           SUBMISSION(PASS(route, A) BARRIER PASS(to_halves, A) BARRIER PASS(mma, A)
                          BARRIER PASS(join_splits, A)));
    attention(2, 0, 1);
    expect("decoding on a short cache is one dispatch", SUBMISSION("attention_mma\n"));
    MUST(qmat_device_set(device, "attention.splits=2"));
    attention(2, 0, 1);
    expect("attention on tensor cores and its reduction", SUBMISSION(SPLIT_KV(attention_mma, A)));
    close_device();
}

static void test_fused_layer(void)
{
    open_device("RTX 3070", NVIDIA, NO_KNOWN_ANSWERS ",fused.epilogue_pass=1", NULL);
    fused_qkv(BATCH);
    expect("epilogues that are passes of their own wait for all outputs",
           SUBMISSION(ARGUMENTS PASS(to_halves, A) BARRIER PASS(mma, A) PASS(mma, A) PASS(mma, A)
                          BARRIER PASS(epilogue, A) PASS(epilogue, A) PASS(epilogue, A)));
    close_device();

    open_device("RTX 3070", NVIDIA, NO_KNOWN_ANSWERS, NULL);
    fused_qkv(1), attention(3, 2, 1), fused_residual(3, 1), fused_gate(1), fused_residual(4, 1);
    expect("a layer decodes in five dispatches",
           SUBMISSION(ARGUMENTS MAT_VEC BARRIER
                      "attention_mma\n" BARRIER MAT_VEC BARRIER MAT_VEC BARRIER MAT_VEC));
    fused_qkv(BATCH);
    expect("wide tiles apply rope themselves",
           SUBMISSION(ARGUMENTS PASS(to_halves, A) BARRIER PASS(mma, A)));
    fused_qkv(16);
    expect("Q, K and V share the pass that norms and converts, and one main kernel",
           SUBMISSION(ARGUMENTS PASS(to_halves, A) BARRIER PASS(mma, A)));
    fused_gate(BATCH), fused_residual(4, BATCH);
    expect("gate, up and GLU are one dispatch, and so are a product and its residual",
           SUBMISSION(ARGUMENTS PASS(to_halves, A) BARRIER PASS(mma, A) BARRIER PASS(to_halves, B)
                          BARRIER PASS(mma, B)));
    fused_experts(1);
    expect("experts decode in two dispatches", SUBMISSION(ARGUMENTS MAT_VEC BARRIER MAT_VEC));
    fused_experts(BATCH);
    expect("in a batch, their tokens are grouped once",
           SUBMISSION(ARGUMENTS PASS(route, A) BARRIER PASS(to_halves, A) BARRIER PASS(
               mma, A) BARRIER PASS(to_halves, A) BARRIER PASS(mma, A) BARRIER PASS(epilogue, A)));
    MUST(qmat_device_set(device, "fused.epilogue_pass=1"));
    fused_gate(BATCH);
    expect("with an epilogue pass, gate and up run side by side",
           SUBMISSION(ARGUMENTS PASS(to_halves, A) BARRIER PASS(mma, A) PASS(mma, A)
                          BARRIER PASS(epilogue, A)));
    MUST(qmat_device_set(device, "mma.splits=2"));
    fused_residual(4, BATCH);
    expect("the epilogue takes the place of the split-k reduction",
           SUBMISSION(ARGUMENTS PASS(to_halves, A) BARRIER PASS(mma, A) BARRIER PASS(epilogue, A)));
    close_device();
}

/* Behind a product, which brings the list's first arguments. */
static void router(uint64_t n, const struct qmat_tensor *bias)
{
    fused(QMAT_PARAMS(qmat_fused_mul_mat, .x = TENSOR(0, QMAT_TYPE_F32, K, 1, 1), NORM,
                      .outputs = {QMAT_PARAMS(qmat_fused_output, .weights = matrix,
                                              .y = TENSOR(5, QMAT_TYPE_F32, K, 1, 1))}));
    MUST(qmat_list_node(list, QMAT_PARAMS(qmat_node, .opcode = QMAT_NODE_ROUTER,
                                          .src = {TENSOR(5, QMAT_TYPE_F32, EXPERTS, n, 1), bias},
                                          .dst = TENSOR(7, QMAT_TYPE_F32, EXPERTS, n, 1),
                                          .dst2 = TENSOR(6, QMAT_TYPE_I32, EXPERTS, n, 1),
                                          .params = QMAT_PARAMS(qmat_router_params,
                                                                .gating = QMAT_GATING_SOFTMAX))));
}

#define ROUTER ARGUMENTS MAT_VEC BARRIER "router\n"

static void test_experts_beside_router(void)
{
    open_device("H100 with driver 590", NVIDIA, NO_KNOWN_ANSWERS, NULL);
    router(1, NULL), fused_experts(1);
    expect("gate and up rank the logits, and only down waits for the router",
           SUBMISSION(ROUTER MAT_VEC BARRIER MAT_VEC));
    router(1, TENSOR(8, QMAT_TYPE_F32, EXPERTS, 1, 1)), fused_experts(1);
    expect("a bias changes the ranks", SUBMISSION(ROUTER BARRIER MAT_VEC BARRIER MAT_VEC));
    router(1, NULL), mat_vec(2, 1), fused_experts(1);
    expect("experts still wait for their input",
           SUBMISSION(ROUTER MAT_VEC BARRIER MAT_VEC BARRIER MAT_VEC));
    router(1, NULL), mat_vec(5, 1), fused_experts(1);
    expect("logits that were overwritten are not ranked",
           SUBMISSION(ROUTER BARRIER MAT_VEC MAT_VEC BARRIER MAT_VEC));
    router(BATCH, NULL), fused_experts(BATCH);
    expect("grouping the tokens waits for the router",
           SUBMISSION(ROUTER BARRIER PASS(route, A) BARRIER PASS(to_halves, A) BARRIER PASS(
               mma, A) BARRIER PASS(to_halves, A) BARRIER PASS(mma, A) BARRIER PASS(epilogue, A)));
    close_device();
}

static void test_router(void)
{
    static const float zeros[128][K];
    qmat_weights *router;
    open_device("H100 with driver 580", NVIDIA, NO_KNOWN_ANSWERS ",mma.splits=1", NULL);
    MUST(qmat_weights_create(device,
                             QMAT_PARAMS(qmat_weights_params, .type = QMAT_TYPE_F32, .dims = 2,
                                         .shape = {K, 128}, .blocks = zeros),
                             &router));
    for (uint64_t n = 16; n <= 17; n++) {
        fused(QMAT_PARAMS(qmat_fused_mul_mat, .x = ROWS(0), NORM,
                          .outputs = {QMAT_PARAMS(qmat_fused_output, .weights = router,
                                                  .y = TENSOR(1, QMAT_TYPE_F32, 128, n, 1))}));
        if (n == 16)
            expect("a router's product is one dispatch while each workgroup has an SM",
                   SUBMISSION(ARGUMENTS MAT_VEC));
        else
            expect("and beyond that takes the tensor cores",
                   SUBMISSION(ARGUMENTS PASS(to_halves, A) BARRIER PASS(mma, A)));
    }
    qmat_weights_destroy(router);
    close_device();
}

/* Six stages, of which the first has two dispatches. */
static void short_stages(void)
{
    mat_vec(1, 0), mat_vec(2, 0);
    for (uint64_t x = 2; x < 7; x++)
        mat_vec(x + 1, x);
}

#define TWICE(commands) commands commands
#define FOUR_TIMES(commands) TWICE(TWICE(commands))
#define SHORT_STAGES(barrier) MAT_VEC MAT_VEC barrier MAT_VEC FOUR_TIMES(barrier MAT_VEC)
#define ON_COUNTERS                                \
    COPY AFTER_COPIES SHADERS_WAIT MAT_VEC MAT_VEC \
        "mat_vec awaits 256\n" FOUR_TIMES("mat_vec awaits 128\n") AFTER_BOTH COPIES_WAIT COPY

static void test_counters(void)
{
    open_device("H100 with driver 590", NVIDIA, NO_KNOWN_ANSWERS, NULL);
    short_stages();
    expect("an untested driver keeps its barriers", SUBMISSION(SHORT_STAGES(BARRIER)));
    close_device();

    open_device("H100 with driver 580", NVIDIA, NO_KNOWN_ANSWERS, NULL);
    upload(0), short_stages(), download(7);
    expect("on a tested one, counters are cleared, awaited and read back",
           SUBMISSION(COPY ON_COUNTERS COPY AFTER_BOTH HOST_WAITS));
    /* This driver runs nothing, so the counters say that every stage was skipped. */
    trace_expect("the skipped stages run again, with barriers",
                 SUBMISSION(SHORT_STAGES(AFTER_BOTH BOTH_WAIT)
                                AFTER_BOTH BOTH_WAIT COPY AFTER_BOTH HOST_WAITS));
    short_stages();
    expect("the counters have barriers of their own",
           SUBMISSION(ON_COUNTERS AFTER_BOTH HOST_WAITS));
    mat_vec(1, 0), mat_vec(2, 1);
    expect("few stages keep their barriers", SUBMISSION(MAT_VEC BARRIER MAT_VEC));
    short_stages(), copy(8, 7);
    expect("so does a list that goes on with a copy",
           SUBMISSION(SHORT_STAGES(BARRIER) AFTER_SHADERS COPIES_WAIT COPY));
    MUST(qmat_device_set(device, "mma.splits=1"));
    mat_vec(8, 9), mul_mat(0, 8, BATCH), short_stages();
    expect("and one with a large batch", SUBMISSION(MAT_VEC BARRIER PASS(to_halves, A) BARRIER PASS(
                                             mma, A) BARRIER SHORT_STAGES(BARRIER)));
    close_device();
}

/* The host may have mapped its buffers, so a list ends with a barrier even without a download. */
static void test_host_device(void)
{
#define TYPE(name) .sType = VK_STRUCTURE_TYPE_##name
    VkPhysicalDeviceVulkan12Features features12 = {TYPE(PHYSICAL_DEVICE_VULKAN_1_2_FEATURES)};
    VkPhysicalDeviceVulkan11Features features11 = {TYPE(PHYSICAL_DEVICE_VULKAN_1_1_FEATURES),
                                                   .pNext = &features12};
    VkPhysicalDeviceFeatures2 features = {TYPE(PHYSICAL_DEVICE_FEATURES_2), .pNext = &features11};
    const VkDeviceQueueCreateInfo queue = {TYPE(DEVICE_QUEUE_CREATE_INFO), .queueCount = 1,
                                           .pQueuePriorities = &(float){1}};
    const VkDeviceCreateInfo info = {TYPE(DEVICE_CREATE_INFO), .pNext = &features,
                                     .queueCreateInfoCount = 1, .pQueueCreateInfos = &queue};
    const VkApplicationInfo application = {TYPE(APPLICATION_INFO),
                                           .apiVersion = VK_API_VERSION_1_3};
    const VkInstanceCreateInfo instance = {TYPE(INSTANCE_CREATE_INFO),
                                           .pApplicationInfo = &application};
    struct qmat_vk_host_device host = {.size = sizeof host, .create_info = &info};
    if (vkCreateInstance(&instance, NULL, &host.instance) < VK_SUCCESS ||
        vkEnumeratePhysicalDevices(host.instance, &(uint32_t){1}, &host.physical) < VK_SUCCESS)
        tap_bail_out("the host finds no device");
    vkGetPhysicalDeviceFeatures2(host.physical, &features);
    if (vkCreateDevice(host.physical, &info, NULL, &host.logical) < VK_SUCCESS)
        tap_bail_out("the host cannot create a device");

    open_device("vulkan", GENERIC, NO_KNOWN_ANSWERS, &host);
    mat_vec(1, 0);
    expect("a list on the host's device", SUBMISSION(MAT_VEC AFTER_BOTH HOST_WAITS));
    close_device();

    VkPhysicalDeviceVulkan13Features features13 = {TYPE(PHYSICAL_DEVICE_VULKAN_1_3_FEATURES)};
    for (int shown = 0; shown <= 1; shown++) {
        features12.pNext = shown ? &features13 : NULL;
        open_device("vulkan", "one-pass", NO_KNOWN_ANSWERS, &host);
        tap_contains(qmat_weights_get_info(matrix)->kernels, shown ? "1.3" : "1.2",
                     "plugins take Vulkan 1.3 only from a host that names its features");
        close_device();
    }
    vkDestroyDevice(host.logical, NULL);
    vkDestroyInstance(host.instance, NULL);
}

int main(void)
{
    MUST(qmat_context_create(
        QMAT_PARAMS(qmat_context_params, .cache_dir = "", .tuning_dir = "", .log = trace_log),
        &context));
    open_device("RX 470", GENERIC, NO_KNOWN_ANSWERS, NULL);
    test_dependent_ops();
    test_independent_ops();
    test_passes();
    test_attention();
    test_reshaping_copy();
    test_copies_in_lists();
    test_pinned_memory();
    test_submissions();
    test_immediate_transfers();
    close_device();
    test_cut_lists();
    test_scratch_without_passes();
    test_tensor_cores();
    test_fused_layer();
    test_router();
    test_experts_beside_router();
    test_counters();
    test_host_device();
    qmat_context_destroy(context);
    return tap_done();
}
