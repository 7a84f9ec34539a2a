/* The adapter as ggml drives it, in what test-backend-ops leaves out.
 *
 *   adapter.test                 on the cpu plugin, or on QMAT_DEVICE
 *   adapter.test products-only   on a QMAT_DEVICE whose plugins have no nodes
 *   adapter.test unpinned        on one with nodes, but no pinned memory and no timestamps
 *   adapter.test no-gpu          with no QMAT_DEVICE, on a machine with no GPU
 *   adapter.test list            prints the devices
 */
#include "job.h"

#include <dlfcn.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    K = 256,
};

/* Stands in front of glibc's, and like musl's has no extended patterns. */
__attribute__((visibility("default"))) int fnmatch(const char *pattern, const char *name, int flags)
{
    int (*real)(const char *, const char *, int);
    *(void **) &real = dlsym(RTLD_NEXT, "fnmatch");
    return real(pattern, name, flags & (FNM_PATHNAME | FNM_NOESCAPE | FNM_PERIOD));
}

static void test_device(enum ggml_backend_dev_type type, const char *words)
{
    tap_contains(last_message, words, "one line of the log says what is in use");
    tap_ok(strcmp(ggml_backend_dev_name(device), "QMAT") == 0 &&
               ggml_backend_dev_type(device) == type,
           "the device has its name and type");
}

static void test_lack_of_memory(void)
{
    size_t available, total;
    ggml_backend_dev_memory(device, &available, &total);
    tap_ok(available > 0 && available <= total, "it reports its free memory");
    tap_ok(!ggml_backend_buft_alloc_buffer(ggml_backend_dev_buffer_type(device), (size_t) 1 << 60),
           "a buffer that does not fit is refused");
    tap_contains(last_message, "do not fit", "and the log says so");
}

static void test_async_copies(void)
{
    enum {
        BYTES = 3 << 20,
        OFFSET = 1000
    };
    struct model model = new_model();
    struct ggml_tensor *tensor = ggml_new_tensor_1d(model.context, GGML_TYPE_I8, BYTES + OFFSET);
    allocate_model(&model, device, false);
    ggml_backend_buffer_clear(model.buffer, 7);
    ggml_backend_buffer_t pinned = ggml_backend_buft_alloc_buffer(
        ggml_backend_dev_host_buffer_type(device), 3 * (size_t) BYTES);
    char *source = ggml_backend_buffer_get_base(pinned), *target = source + BYTES;
    for (size_t i = 0; i < BYTES; i++)
        source[i] = (char) (i % 251);
    tap_ok(ggml_backend_buffer_is_host(pinned) &&
               strcmp(ggml_backend_buffer_name(pinned), "QMAT_Host") == 0,
           "there is pinned host memory");

    ggml_backend_t backend = ggml_backend_dev_init(device, NULL);
    ggml_backend_event_t event = ggml_backend_event_new(device);
    ggml_backend_tensor_set(tensor, "overwritten", OFFSET, 11);
    ggml_backend_tensor_set_async(backend, tensor, source, OFFSET, BYTES);
    ggml_backend_tensor_set(tensor, "xy", 1, 2);
    ggml_backend_tensor_get_async(backend, tensor, target, 0, BYTES + OFFSET);
    ggml_backend_event_record(event, backend);
    ggml_backend_event_synchronize(event);
    tap_ok(memcmp(target, "\7xy\7", 4) == 0 && memcmp(target + OFFSET, source, BYTES) == 0,
           "copies keep their order, and an event waits for them");

    char *pageable = calloc(1, BYTES);
    ggml_backend_tensor_get_async(backend, tensor, pageable, OFFSET, BYTES);
    ggml_backend_synchronize(backend);
    tap_ok(memcmp(pageable, source, BYTES) == 0, "other host memory works too");
    free(pageable);
    ggml_backend_event_free(event);
    ggml_backend_free(backend);
    ggml_backend_buffer_free(pinned);
    free_model(model);
}

static void declines(const struct ggml_tensor *node, const char *words, const char *name)
{
    last_message[0] = '\0';
    tap_ok(!ggml_backend_dev_supports_op(device, node) && strstr(last_message, words), "%s", name);
}

static void test_declined_nodes(void)
{
    struct model model = new_model();
    struct ggml_context *context = model.context;
    struct ggml_tensor *w = ggml_new_tensor_2d(context, GGML_TYPE_Q8_0, K, K);
    struct ggml_tensor *x = ggml_new_tensor_2d(context, GGML_TYPE_F32, K, 3);
    struct ggml_tensor *product = ggml_mul_mat(context, w, x), *norm = ggml_rms_norm(context, x, 1);
    struct ggml_tensor *factors = ggml_new_tensor_1d(context, GGML_TYPE_F32, K / 2);
    const struct ggml_tensor *probe =
        ggml_rope_ext(context, x, ggml_new_tensor_1d(context, GGML_TYPE_I32, 1), factors, 0, 0, 0,
                      0, 0, 0, 0, 0, 0);
    tap_ok(ggml_backend_dev_supports_op(device, product) &&
               ggml_backend_dev_supports_op(device, norm),
           "nodes are accepted before they are allocated");
    tap_ok(ggml_backend_dev_supports_op(device, probe),
           "so is the rope with which llama.cpp places frequency factors");

    norm->op_params[1] = 1;
    declines(norm, "parameter", "an unknown parameter is declined");
    product->op_params[1] = 99;
    declines(product, "parameter", "so is an unknown hint");
    product->op_params[1] = 0;
    product->src[2] = x;
    declines(product, "source", "and an unknown source");
    product->src[2] = NULL;
    ggml_set_name(w, "blk.31.attn_q.weight");
    declines(product, "GGML_QMAT_SKIP", "and weights that GGML_QMAT_SKIP names");
    ggml_set_name(w, "blk.29.attn_q.weight");
    allocate_model(&model, cpu_device, true);
    declines(product, "CPU's memory", "and weights on the CPU");
    free_model(model);
}

static void test_no_gpu(void)
{
    struct model model = new_model();
    struct ggml_tensor *w = ggml_new_tensor_2d(model.context, GGML_TYPE_F32, K, K);
    allocate_model(&model, device, true);
    fill(w, 1);
    struct job job = begin_job(device);
    struct ggml_tensor *y = add_output(&job, ggml_mul_mat(job.context, w, w));
    tap_ok(ggml_backend_buffer_is_host(model.buffer) && compute(&job) && !runs_on_device(&job, y),
           "a graph that is given to it runs on ggml's CPU back end");
    end_job(job);
    free_model(model);
}

/* It has the stages of all the contexts so far. */
static void test_trace(FILE *file)
{
    static char text[1 << 20];
    const size_t length = fread(text, 1, sizeof text - 1, file);
    tap_ok(text[0] == '[' && strchr(text, ']') == &text[length - 2],
           "the trace is one array, over many contexts");
    tap_contains(text, "\"name\":\"attention 64x1x2 kv=32\"},\n{\"ph\":\"X\",\"pid\":1,\"tid\":",
                 "with an event for each stage");
}

static int list_devices(void)
{
    load_adapter();
    ggml_backend_reg_t registry = ggml_backend_dev_backend_reg(device);
    for (size_t i = 0; i < ggml_backend_reg_dev_count(registry); i++) {
        ggml_backend_dev_t each = ggml_backend_reg_dev_get(registry, i);
        printf("%s: %s\n", ggml_backend_dev_name(each), ggml_backend_dev_description(each));
    }
    return 0;
}

int main(int argc, char **argv)
{
    const char *mode = argc > 1 ? argv[1] : "";
    if (strcmp(mode, "list") == 0)
        return list_devices();
    if (strcmp(mode, "no-gpu") != 0)
        setenv("QMAT_DEVICE", "CPU", 0);
    setenv("GGML_QMAT_PRECISION", " Default\r", 0);
    setenv("GGML_QMAT_SKIP", " @(OUTPUT | Blk.@(2|3[01])).*.@(bias|weight) ", 1);
    setenv("GGML_QMAT_EXPLAIN", "1", 1);
    setenv("GGML_QMAT_PROFILE", "1", 1);
    FILE *trace = tmpfile();
    char path[32];
    if (!trace)
        tap_bail_out("there is no temporary file");
    snprintf(path, sizeof path, "/dev/fd/%d", fileno(trace));
    if (!*mode)
        setenv("GGML_QMAT_TRACE", path, 1);
    load_adapter();

    if (strcmp(mode, "no-gpu") == 0) {
        test_device(GGML_BACKEND_DEVICE_TYPE_ACCEL, "no GPU");
        test_no_gpu();
    } else if (strcmp(mode, "products-only") == 0) {
        test_device(GGML_BACKEND_DEVICE_TYPE_ACCEL, "products only");
        test_weights();
        test_products_only();
    } else if (strcmp(mode, "unpinned") == 0) {
        test_device(GGML_BACKEND_DEVICE_TYPE_GPU, "), with ");
        test_weights();
        test_remote_models();
        test_routers();
        test_fusion();
    } else {
        test_device(GGML_BACKEND_DEVICE_TYPE_GPU, "), with ");
        test_lack_of_memory();
        test_async_copies();
        test_declined_nodes();
        test_weights();
        test_remote_models();
        test_graphs();
        test_routers();
        test_expert_sums();
        test_experts();
        test_norm_rope();
        test_fusion();
        test_offload();
        test_trace(trace);
    }
    fclose(trace);
    return tap_done();
}
