/* A layer for the OpenCL loader, which makes the real device look like another. Its variables:
 *
 *     QMAT_TEST_DEVICE    the key of a device below
 *     QMAT_TEST_THREADS   the largest workgroup of any kernel, if that is below the device's
 *     QMAT_TEST_PRELUDE   a file that goes before the source of every program
 *     QMAT_TEST_PROGRAMS  a folder that gets each program, with its options in the first line, in
 *                         place of the driver. Its kernel can then be recorded, but not run.
 */
#define CL_TARGET_OPENCL_VERSION 300
#include "tests/described/record.h"

#include <CL/cl_ext.h>
#include <CL/cl_layer.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define EXPORTED __attribute__((visibility("default")))
#define ADRENO_EXTENSIONS "cl_khr_fp16 cl_khr_subgroups cl_qcom_reqd_sub_group_size"

/* The Adrenos' texts and limits are those that users have posted in llama.cpp's threads. */
static const struct described {
    const char *key, *name, *version, *driver, *extensions;
    cl_bool discrete, no_images;
    cl_device_fp_config half_config;
} devices[] = {
    {"740", "QUALCOMM Adreno(TM)", "OpenCL 3.0 Adreno(TM) 740",
     "OpenCL 3.0 QUALCOMM build: commit unknown Compiler E031.41.03.44",
     .extensions = ADRENO_EXTENSIONS},
    {"830", "QUALCOMM Adreno(TM) 830", "OpenCL 3.0 Adreno(TM) 830",
     "OpenCL 3.0 QUALCOMM build: commit unknown Compiler E031.47.18.23",
     .extensions = ADRENO_EXTENSIONS},
    {"mesa", "FD630", "OpenCL 3.0 ", "", "cl_khr_subgroups_and_more", .no_images = true},
    {"old", "QUALCOMM Adreno(TM)", "OpenCL 1.1 Adreno(TM) 330", "", .extensions = "cl_khr_fp16"},
    {"intel", "Intel(R) UHD Graphics 620", "OpenCL 3.0 NEO ", "", .extensions = "cl_khr_fp16",
     .half_config = CL_FP_DENORM},
    {"nvidia", "NVIDIA GeForce RTX 3070", "OpenCL 3.0 CUDA", "", "", .discrete = true},
};

static const struct described *gpu;
static const cl_icd_dispatch *next;
static char no_kernel;

static cl_int answer(const void *value, size_t bytes, size_t room, void *place, size_t *used)
{
    if (place && room < bytes)
        return CL_INVALID_VALUE;
    if (place)
        memcpy(place, value, bytes);
    if (used)
        *used = bytes;
    return CL_SUCCESS;
}

#define TEXT(text) answer(text, strlen(text) + 1, room, place, used)
#define NUMBER(type, value) answer(&(type){value}, sizeof(type), room, place, used)

static cl_int get_device_info(cl_device_id device, cl_device_info name, size_t room, void *place,
                              size_t *used)
{
    /* clang-format off */
    switch (name) {
    case CL_DEVICE_NAME:                  return TEXT(gpu->name);
    case CL_DEVICE_VERSION:               return TEXT(gpu->version);
    case CL_DRIVER_VERSION:               return TEXT(gpu->driver);
    case CL_DEVICE_EXTENSIONS:            return TEXT(gpu->extensions);
    case CL_DEVICE_HALF_FP_CONFIG:        return NUMBER(cl_device_fp_config, gpu->half_config);
    case CL_DEVICE_TYPE:                  return NUMBER(cl_device_type, CL_DEVICE_TYPE_GPU);
    case CL_DEVICE_HOST_UNIFIED_MEMORY:   return NUMBER(cl_bool, !gpu->discrete);
    case CL_DEVICE_IMAGE_SUPPORT:         return NUMBER(cl_bool, !gpu->no_images);
    case CL_DEVICE_MAX_MEM_ALLOC_SIZE:    return NUMBER(cl_ulong, 1 << 30);
    case CL_DEVICE_LOCAL_MEM_SIZE:        return NUMBER(cl_ulong, 32768);
    case CL_DEVICE_MAX_WORK_GROUP_SIZE:   return NUMBER(size_t, 1024);
    case CL_DEVICE_IMAGE_MAX_BUFFER_SIZE: return NUMBER(size_t, 1 << 27);
    case CL_DEVICE_IMAGE2D_MAX_WIDTH:
    case CL_DEVICE_IMAGE2D_MAX_HEIGHT:    return NUMBER(size_t, 16384);
    default:                              return next->clGetDeviceInfo(device, name, room, place, used);
    }
    /* clang-format on */
}

static size_t kernel_threads = 1024;

static cl_int get_kernel_threads(cl_kernel kernel, cl_device_id device,
                                 cl_kernel_work_group_info name, size_t room, void *place,
                                 size_t *used)
{
    (void) kernel, (void) device;
    return name == CL_KERNEL_WORK_GROUP_SIZE ? NUMBER(size_t, kernel_threads) : CL_INVALID_VALUE;
}

static cl_int launch(cl_command_queue queue, cl_kernel kernel, cl_uint dims, const size_t *offset,
                     const size_t *threads, const size_t *workgroup, cl_uint wait_count,
                     const cl_event *waits, cl_event *event)
{
    if (*workgroup > kernel_threads)
        return CL_INVALID_WORK_GROUP_SIZE;
    return next->clEnqueueNDRangeKernel(queue, kernel, dims, offset, threads, workgroup, wait_count,
                                        waits, event);
}

static cl_program create_program(cl_context context, cl_uint count, const char **texts,
                                 const size_t *lengths, cl_int *code)
{
    char line[4096];
    const char *all_texts[16] = {line};
    size_t all_lengths[16] = {
        (size_t) snprintf(line, sizeof line, "#include \"%s\"\n", getenv("QMAT_TEST_PRELUDE"))};
    memcpy((void *) (all_texts + 1), (const void *) texts, count * sizeof *texts);
    memcpy(all_lengths + 1, lengths, count * sizeof *lengths);
    return next->clCreateProgramWithSource(context, count + 1, all_texts, all_lengths, code);
}

static cl_int save_program(cl_program program, cl_uint count, const cl_device_id *ids,
                           const char *options, void (*notify)(cl_program, void *), void *data)
{
    (void) count, (void) ids, (void) notify, (void) data;
    static char source[1 << 16];
    static unsigned saved;
    char path[4096];
    (void) snprintf(path, sizeof path, "%s/%d-%u.cl", getenv("QMAT_TEST_PROGRAMS"), getpid(),
                    saved++);
    FILE *file = fopen(path, "we");
    if (!file)
        return CL_INVALID_OPERATION;
    const cl_int code =
        next->clGetProgramInfo(program, CL_PROGRAM_SOURCE, sizeof source, source, NULL);
    (void) fprintf(file, "// %s\n%s", options, source);
    printf("kernel %s: %s \n", described_kernel ? described_kernel() : "", options);
    return fclose(file) == 0 ? code : CL_INVALID_OPERATION;
}

static cl_kernel create_no_kernel(cl_program program, const char *name, cl_int *code)
{
    (void) program, (void) name;
    *code = CL_SUCCESS;
    return (cl_kernel) &no_kernel;
}

static cl_int release_no_kernel(cl_kernel kernel)
{
    return kernel == (cl_kernel) &no_kernel ? CL_SUCCESS : CL_INVALID_KERNEL;
}

EXPORTED cl_int clGetLayerInfo(cl_layer_info name, size_t room, void *place, size_t *used)
{
    return name == CL_LAYER_API_VERSION ? NUMBER(cl_layer_api_version, CL_LAYER_API_VERSION_100)
                                        : CL_INVALID_VALUE;
}

EXPORTED cl_int clInitLayer(cl_uint count, const cl_icd_dispatch *target, cl_uint *own_count,
                            const cl_icd_dispatch **own)
{
    static cl_icd_dispatch table;
    const char *key = getenv("QMAT_TEST_DEVICE");
    for (size_t i = 0; key && i < sizeof devices / sizeof *devices; i++)
        if (strcmp(devices[i].key, key) == 0)
            gpu = &devices[i];
    if (gpu)
        table.clGetDeviceInfo = get_device_info;
    const char *threads = getenv("QMAT_TEST_THREADS");
    if (threads)
        kernel_threads = strtoul(threads, NULL, 10);
    table.clGetKernelWorkGroupInfo = get_kernel_threads;
    table.clEnqueueNDRangeKernel = launch;
    if (getenv("QMAT_TEST_PRELUDE"))
        table.clCreateProgramWithSource = create_program;
    if (getenv("QMAT_TEST_PROGRAMS")) {
        table.clBuildProgram = save_program;
        table.clCreateKernel = create_no_kernel;
        table.clReleaseKernel = release_no_kernel;
    }
    next = target;
    *own = &table;
    *own_count = count < sizeof table / sizeof(void *) ? count : sizeof table / sizeof(void *);
    return CL_SUCCESS;
}
