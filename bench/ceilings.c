#include "ceilings.h"

#include "bench.h"
#include "ceiling_plugin.h"
#include "tools/harness/generate.h"

#include <dlfcn.h>
#include <err.h>
#include <libgen.h>
#include <math.h>
#include <stdlib.h>

enum {
    THREADS = 256,
    LOAD_BYTES = 16,
    COPY_ALIGNMENT = 256,
    UPLOAD_WORDS = 1 << 22,
    MAX_SIZES = 256,
    MAX_SHAPES = 256,
    /* As in ceiling_tensor.comp. */
    PRODUCTS_PER_STEP = 8,
    TOTAL_PER_TERM = 30,
};

static const uint32_t read_spirv[] = {
#include "bench/ceiling_read.inc"
};
static const uint32_t tensor_spirv[] = {
#include "bench/ceiling_tensor.inc"
};

struct memory {
    void *handle;
    VkDeviceAddress address;
    uint64_t bytes;
};

struct ceilings {
    qmat_context *context;
    qmat_device *device;
    const struct qmat_runtime *runtime;
    qmat_vk *vk;
    const struct qmat_vk_info *info;
    void *list;
    double warmup;

    struct memory data; /* word i holds pattern(i) */
    double tensor_flops;
    size_t size_count;
    struct {
        uint64_t bytes;
        double us;
    } sizes[MAX_SIZES];
};

static struct memory allocate(const struct ceilings *ceilings, uint64_t bytes)
{
    struct memory memory = {.bytes = bytes};
    must_succeed(ceilings->runtime->allocate(ceilings->vk, bytes, &memory.handle));
    memory.address = qmat_vk_address(QMAT_PARAMS(qmat_operand, .memory = memory.handle));
    return memory;
}

static void release(const struct ceilings *ceilings, struct memory memory)
{
    if (memory.handle)
        ceilings->runtime->free(ceilings->vk, memory.handle);
}

static struct memory allocate_zeros(const struct ceilings *ceilings, uint64_t bytes)
{
    struct memory memory = allocate(ceilings, bytes);
    void *zeros = must_alloc(bytes, 1);
    must_succeed(ceilings->runtime->write(ceilings->vk, memory.handle, 0, zeros, bytes));
    free(zeros);
    return memory;
}

/* Releases the memory, and gives its contents for the caller to free(). */
static void *take_contents(const struct ceilings *ceilings, struct memory memory)
{
    void *contents = must_alloc(memory.bytes, 1);
    must_succeed(ceilings->runtime->read(ceilings->vk, memory.handle, 0, contents, memory.bytes));
    release(ceilings, memory);
    return contents;
}

static enum qmat_status run_list(void *data, double *us)
{
    const struct ceilings *ceilings = data;
    uint64_t ns = 0;
    must_succeed(ceilings->runtime->submit(ceilings->list));
    must_succeed(ceilings->runtime->wait(ceilings->list, QMAT_FOREVER));
    must_succeed(ceilings->runtime->elapsed(ceilings->list, &ns));
    *us = (double) ns / 1e3;
    return QMAT_OK;
}

/* The read floor */

struct reading {
    const qmat_vk_pipeline *pipeline;
    uint32_t groups;
    uint64_t loads; /* of LOAD_BYTES each */
    uint64_t copies, stride;
    struct memory sums;
};

static uint32_t pattern(uint64_t word)
{
    return (uint32_t) random_next(&word);
}

static void reserve_data(struct ceilings *ceilings, uint64_t bytes)
{
    if (bytes <= ceilings->data.bytes)
        return;
    release(ceilings, ceilings->data);
    uint32_t *words = must_alloc(UPLOAD_WORDS, sizeof *words);
    const uint64_t piece = UPLOAD_WORDS * sizeof *words;
    ceilings->data = allocate(ceilings, roundup(bytes, piece));
    for (uint64_t offset = 0; offset < ceilings->data.bytes; offset += piece) {
        for (uint64_t i = 0; i < UPLOAD_WORDS; i++)
            words[i] = pattern(offset / sizeof *words + i);
        must_succeed(
            ceilings->runtime->write(ceilings->vk, ceilings->data.handle, offset, words, piece));
    }
    free(words);
}

static uint64_t offset_of_op(const struct reading *reading, size_t op)
{
    return op % reading->copies * reading->stride;
}

static void record_reads(const struct ceilings *ceilings, const struct reading *reading, size_t ops)
{
    must_succeed(ceilings->runtime->list_reset(ceilings->list));
    for (size_t op = 0; op < ops; op++) {
        const uint64_t arguments[] = {ceilings->data.address + offset_of_op(reading, op),
                                      reading->sums.address, reading->loads};
        if (op > 0)
            qmat_vk_barrier(ceilings->list);
        must_succeed(qmat_vk_dispatch(ceilings->list, reading->pipeline, arguments,
                                      sizeof arguments, reading->groups, 1, 1));
    }
}

static void check_sums(const struct ceilings *ceilings, const struct reading *reading, size_t op)
{
    uint32_t *sums = take_contents(ceilings, reading->sums);
    uint32_t difference = 0;
    for (uint64_t i = 0; i < reading->sums.bytes / sizeof *sums; i++)
        difference += sums[i];
    uint64_t first = offset_of_op(reading, op) / sizeof *sums;
    for (uint64_t i = 0; i < reading->loads * LOAD_BYTES / sizeof *sums; i++)
        difference -= pattern(first + i);
    free(sums);
    if (difference)
        errx(1, "the kernel that measures the read floor gave a wrong sum");
}

static double time_reads(struct ceilings *ceilings, uint64_t bytes, uint32_t loads_per_thread)
{
    struct reading reading = {
        .loads = howmany(bytes, LOAD_BYTES),
        .copies = timing_copies(qmat_device_get_info(ceilings->device), bytes),
        .stride = roundup(bytes, COPY_ALIGNMENT),
    };
    uint64_t groups = howmany(reading.loads, (uint64_t) THREADS * loads_per_thread);
    if (groups > ceilings->info->max_groups[0])
        return INFINITY;
    reading.groups = (uint32_t) groups;
    reading.sums = allocate_zeros(ceilings, groups * THREADS / ceilings->info->min_subgroup_size *
                                                sizeof(uint32_t));
    reserve_data(ceilings, reading.copies * reading.stride);
    must_succeed(qmat_vk_prepare(ceilings->vk,
                                 QMAT_PARAMS(qmat_vk_kernel, .name = "ceiling_read",
                                             .spirv = read_spirv, .spirv_bytes = sizeof read_spirv,
                                             .constants = (uint32_t[]){THREADS, loads_per_thread},
                                             .constant_count = 2),
                                 &reading.pipeline));

    double us = 0;
    record_reads(ceilings, &reading, 1);
    timing_median(run_list, ceilings, 0, &us);
    size_t ops = timing_batch_ops(reading.copies, us);
    record_reads(ceilings, &reading, ops);
    /* A short warm-up will do, as this follows the timing of the op whose floor it is. */
    timing_median(run_list, ceilings, ceilings->warmup / 20, &us);
    check_sums(ceilings, &reading, ops - 1);
    return us / (double) ops;
}

double ceilings_read_us(struct ceilings *ceilings, uint64_t bytes)
{
    for (size_t i = 0; i < ceilings->size_count; i++)
        if (ceilings->sizes[i].bytes == bytes)
            return ceilings->sizes[i].us;

    double best = INFINITY;
    for (uint32_t loads_per_thread = 2; loads_per_thread <= 8; loads_per_thread *= 2)
        best = fmin(best, time_reads(ceilings, bytes, loads_per_thread));
    if (ceilings->size_count < MAX_SIZES) {
        ceilings->sizes[ceilings->size_count].bytes = bytes;
        ceilings->sizes[ceilings->size_count++].us = best;
    }
    return best;
}

/* The tensor ceiling */

/* The largest shape of subgroup scope with f16 operands and f32 sums; all zero if there is none. */
static VkCooperativeMatrixPropertiesKHR find_shape(const struct qmat_vk_info *info)
{
    VkCooperativeMatrixPropertiesKHR shapes[MAX_SHAPES], best = {0};
    uint32_t count = MAX_SHAPES;
    for (uint32_t i = 0; i < count; i++)
        shapes[i] = (VkCooperativeMatrixPropertiesKHR){
            .sType = VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES_KHR};
    PFN_vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR list_shapes =
        (PFN_vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR) vkGetInstanceProcAddr(
            info->instance, "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR");
    if (!list_shapes || list_shapes(info->physical, &count, shapes) < VK_SUCCESS)
        return best;

    for (const VkCooperativeMatrixPropertiesKHR *shape = shapes; shape < shapes + count; shape++) {
        bool suits = shape->scope == VK_SCOPE_SUBGROUP_KHR &&
                     shape->AType == VK_COMPONENT_TYPE_FLOAT16_KHR &&
                     shape->BType == VK_COMPONENT_TYPE_FLOAT16_KHR &&
                     shape->CType == VK_COMPONENT_TYPE_FLOAT32_KHR &&
                     shape->ResultType == VK_COMPONENT_TYPE_FLOAT32_KHR;
        if (suits &&
            shape->MSize * shape->NSize * shape->KSize > best.MSize * best.NSize * best.KSize)
            best = *shape;
    }
    return best;
}

static void check_totals(const struct ceilings *ceilings, struct memory memory, uint32_t terms)
{
    float *totals = take_contents(ceilings, memory);
    for (uint64_t i = 0; i < memory.bytes / sizeof *totals; i++)
        if (totals[i] != (float) (TOTAL_PER_TERM * terms))
            errx(1, "the kernel that measures the tensor ceiling gave a wrong sum");
    free(totals);
}

static double measure_tensor_flops(struct ceilings *ceilings)
{
    const struct qmat_vk_info *info = ceilings->info;
    VkCooperativeMatrixPropertiesKHR shape = find_shape(info);
    if (!shape.MSize)
        return 0;
    const uint32_t constants[] = {THREADS, shape.MSize, shape.NSize, shape.KSize};
    const qmat_vk_pipeline *pipeline = NULL;
    must_succeed(qmat_vk_prepare(
        ceilings->vk,
        QMAT_PARAMS(qmat_vk_kernel, .name = "ceiling_tensor", .spirv = tensor_spirv,
                    .spirv_bytes = sizeof tensor_spirv, .constants = constants,
                    .constant_count = COUNT_OF(constants), .subgroup_size = info->subgroup_size),
        &pipeline));

    /* Some milliseconds of work, in whole waves where the number of multiprocessors is known. */
    bool software = qmat_device_get_info(ceilings->device)->kind == QMAT_DEVICE_SOFTWARE;
    uint32_t groups = software ? 4 : 12 * (info->compute_units ? info->compute_units : 128);
    struct memory totals = allocate_zeros(ceilings, (uint64_t) groups * THREADS * sizeof(float));
    struct {
        VkDeviceAddress totals;
        uint32_t steps;
        float one;
    } arguments = {totals.address, software ? 64 : 2048, 1};
    must_succeed(ceilings->runtime->list_reset(ceilings->list));
    must_succeed(
        qmat_vk_dispatch(ceilings->list, pipeline, &arguments, sizeof arguments, groups, 1, 1));

    double us = 0;
    timing_median(run_list, ceilings, ceilings->warmup, &us);
    check_totals(ceilings, totals, arguments.steps * shape.KSize);
    double subgroups = (double) groups * THREADS / info->subgroup_size;
    double products = subgroups * arguments.steps * PRODUCTS_PER_STEP;
    return 2 * products * shape.MSize * shape.NSize * shape.KSize / us * 1e6;
}

/* Opening and closing */

static qmat_context *load_plugin(void)
{
    Dl_info library;
    char *path = dladdr(ceiling_device(), &library) ? realpath(library.dli_fname, NULL) : NULL;
    if (!path)
        errx(1, "cannot find the library that measures the ceilings");
    qmat_context *context = NULL;
    must_succeed(qmat_context_create(QMAT_PARAMS(qmat_context_params, .plugin_path = dirname(path)),
                                     &context));
    free(path);
    return context;
}

struct ceilings *ceilings_open(const char *device_id, double warmup)
{
    struct ceilings *ceilings = must_alloc(1, sizeof *ceilings);
    ceilings->context = load_plugin();
    /* The user's settings may hide features from qmat, but do not lower what the device can do. */
    must_succeed(qmat_device_open(ceilings->context,
                                  QMAT_PARAMS(qmat_device_params, .device = device_id,
                                              .plugin = CEILING_PLUGIN, .settings = ""),
                                  &ceilings->device));
    ceilings->runtime = &qmat_vk_runtime;
    ceilings->vk = ceiling_device()->vk;
    ceilings->info = qmat_vk_get_info(ceilings->vk);
    ceilings->warmup = warmup;
    must_succeed(ceilings->runtime->list_create(ceilings->vk, &ceilings->list));
    if (ceiling_device()->coopmat)
        ceilings->tensor_flops = measure_tensor_flops(ceilings);
    warnx("tensor ceiling: %.4g TFLOP/s", ceilings->tensor_flops / 1e12);
    return ceilings;
}

double ceilings_tensor_flops(const struct ceilings *ceilings)
{
    return ceilings->tensor_flops;
}

void ceilings_close(struct ceilings *ceilings)
{
    if (!ceilings)
        return;
    ceilings->runtime->list_destroy(ceilings->list);
    release(ceilings, ceilings->data);
    qmat_device_close(ceilings->device);
    qmat_context_destroy(ceilings->context);
    free(ceilings);
}
