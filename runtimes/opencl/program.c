/* Programs: one for each kernel and set of options, with their binaries cached on disk. Adreno's
 * compiler has miscompiled kernels that shared a program. */
#include "runtime.h"

#include <stdlib.h>
#include <string.h>

#define LOG_SHOWN 600 /* bytes of the compiler's log that go into the message */

struct program {
    struct program *next;
    uint64_t id; /* hash of the kernel's name and the build options */
    cl_program handle;
    cl_kernel kernel;
};

static uint64_t program_id(const struct ocl_source *source)
{
    const uint64_t digest = qmat_digest(0, source->kernel, strlen(source->kernel) + 1);
    return qmat_digest(digest, source->options, strlen(source->options));
}

static cl_uint count_parts(const struct ocl_source *source)
{
    cl_uint count = 0;
    while (count < OCL_MAX_PARTS && source->parts[count])
        count++;
    return count;
}

static uint64_t cache_key(const struct ocl_source *source)
{
    uint64_t key = program_id(source);
    for (cl_uint i = 0; i < count_parts(source); i++)
        key = qmat_digest(key, source->parts[i]->text, source->parts[i]->length);
    return key;
}

static void clear(const struct ocl *gpu, struct program *program)
{
    if (program->kernel)
        gpu->api->clReleaseKernel(program->kernel);
    if (program->handle)
        gpu->api->clReleaseProgram(program->handle);
    program->kernel = NULL;
    program->handle = NULL;
}

static enum qmat_status build_failure(const struct ocl *gpu, const struct ocl_source *source,
                                      cl_program handle)
{
    size_t bytes;
    TRY(OCL_CALL(gpu->api, clGetProgramBuildInfo, handle, gpu->id, CL_PROGRAM_BUILD_LOG, 0, NULL,
                 &bytes));
    char *log = calloc(bytes + 1, 1);
    if (!log)
        return NO_MEMORY();
    enum qmat_status status = OCL_CALL(gpu->api, clGetProgramBuildInfo, handle, gpu->id,
                                       CL_PROGRAM_BUILD_LOG, bytes, log, NULL);
    if (status == QMAT_OK)
        status =
            FAIL(QMAT_FAILED, "the driver cannot compile %s: %.*s", source->label, LOG_SHOWN, log);
    free(log);
    return status;
}

static enum qmat_status build(const struct ocl *gpu, const struct ocl_source *source,
                              struct program *program)
{
    const cl_int code =
        gpu->api->clBuildProgram(program->handle, 1, &gpu->id, source->options, NULL, NULL);
    if (code == CL_BUILD_PROGRAM_FAILURE)
        return build_failure(gpu, source, program->handle);
    TRY(ocl_status("clBuildProgram", code));
    OCL_TRY_CREATE(program->kernel, gpu->api, clCreateKernel, program->handle, source->kernel);
    return QMAT_OK;
}

static enum qmat_status from_binary(const struct ocl *gpu, const struct ocl_source *source,
                                    const unsigned char *binary, size_t bytes,
                                    struct program *program)
{
    OCL_TRY_CREATE(program->handle, gpu->api, clCreateProgramWithBinary, gpu->context, 1, &gpu->id,
                   &bytes, &binary, NULL);
    return build(gpu, source, program);
}

static enum qmat_status from_source(const struct ocl *gpu, const struct ocl_source *source,
                                    struct program *program)
{
    const char *texts[OCL_MAX_PARTS];
    size_t lengths[OCL_MAX_PARTS];
    const cl_uint count = count_parts(source);
    for (cl_uint i = 0; i < count; i++) {
        texts[i] = source->parts[i]->text;
        lengths[i] = source->parts[i]->length;
    }
    qmat_log(gpu->device, QMAT_LOG_DEBUG, "compiling %s as %016" PRIx64, source->label,
             program->id);
    OCL_TRY_CREATE(program->handle, gpu->api, clCreateProgramWithSource, gpu->context, count, texts,
                   lengths);
    return build(gpu, source, program);
}

/* Asking for a binary makes PoCL compile the kernel a second time, so first see if one is kept. */
static bool has_cache(const struct ocl *gpu)
{
    const uint64_t key = qmat_digest(0, __func__, sizeof __func__);
    size_t bytes;
    qmat_cache_store(gpu->device, key, "", 1);
    void *kept = qmat_cache_load(gpu->device, key, &bytes);
    const bool found = kept != NULL;
    free(kept);
    return found;
}

/* Errors are ignored: the next process will just compile again. */
static void store(const struct ocl *gpu, uint64_t key, cl_program handle)
{
    if (!has_cache(gpu))
        return;
    size_t bytes = 0;
    gpu->api->clGetProgramInfo(handle, CL_PROGRAM_BINARY_SIZES, sizeof bytes, &bytes, NULL);
    unsigned char *binary = bytes > 0 ? malloc(bytes) : NULL;
    if (binary && gpu->api->clGetProgramInfo(handle, CL_PROGRAM_BINARIES, sizeof binary,
                                             (void *) &binary, NULL) == CL_SUCCESS)
        qmat_cache_store(gpu->device, key, binary, bytes);
    free(binary);
}

static enum qmat_status load_or_compile(const struct ocl *gpu, const struct ocl_source *source,
                                        struct program *program)
{
    const uint64_t key = cache_key(source);
    size_t bytes;
    unsigned char *binary = qmat_cache_load(gpu->device, key, &bytes);
    if (binary) {
        const enum qmat_status status = from_binary(gpu, source, binary, bytes, program);
        free(binary);
        if (status != QMAT_FAILED)
            return status;
        qmat_log(gpu->device, QMAT_LOG_INFO, "the driver refuses the cached %s: %s", source->label,
                 qmat_last_error());
        clear(gpu, program);
    }
    TRY(from_source(gpu, source, program));
    store(gpu, key, program->handle);
    return QMAT_OK;
}

static enum qmat_status find_kernel(struct ocl *gpu, const struct ocl_source *source,
                                    cl_kernel *kernel)
{
    const uint64_t id = program_id(source);
    for (const struct program *known = gpu->programs; known; known = known->next) {
        *kernel = known->kernel;
        if (known->id == id)
            return QMAT_OK;
    }
    struct program *program = malloc(sizeof *program);
    if (!program)
        return NO_MEMORY();
    *program = (struct program){.next = gpu->programs, .id = id};
    const enum qmat_status status = load_or_compile(gpu, source, program);
    *kernel = program->kernel;
    if (status == QMAT_OK) {
        gpu->programs = program;
    } else {
        clear(gpu, program);
        free(program);
    }
    return status;
}

enum qmat_status ocl_kernel(struct ocl *gpu, const struct ocl_source *source, cl_kernel *kernel)
{
    pthread_mutex_lock(&gpu->program_lock);
    const enum qmat_status status = find_kernel(gpu, source, kernel);
    pthread_mutex_unlock(&gpu->program_lock);
    return status;
}

/* NVIDIA's compiler fits the registers to reqd_work_group_size, so there is nothing to ask. */
enum qmat_status ocl_kernel_max_threads(const struct ocl *gpu, cl_kernel kernel, size_t *threads)
{
    *threads = gpu->info.max_threads;
    if (gpu->info.nvidia)
        return QMAT_OK;
    return OCL_CALL(gpu->api, clGetKernelWorkGroupInfo, kernel, gpu->id, CL_KERNEL_WORK_GROUP_SIZE,
                    sizeof *threads, threads, NULL);
}

void ocl_free_programs(struct ocl *gpu)
{
    while (gpu->programs) {
        struct program *program = gpu->programs;
        gpu->programs = program->next;
        clear(gpu, program);
        free(program);
    }
}
