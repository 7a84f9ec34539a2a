/* Buffers, the images that lie over them, and constant tables. */
#include "runtime.h"

#include <stdlib.h>

struct table {
    struct table *next;
    const void *key;
    cl_mem buffer;
    uint32_t words[];
};

uint64_t ocl_max_allocation(void *handle)
{
    return ocl_get_info(handle)->max_allocation;
}

enum qmat_status ocl_allocate(void *handle, uint64_t bytes, void **memory)
{
    const struct ocl *gpu = handle;
    cl_mem buffer;
    OCL_TRY_CREATE(buffer, gpu->api, clCreateBuffer, gpu->context, CL_MEM_READ_WRITE, bytes, NULL);
    struct ocl_memory *created = malloc(sizeof *created);
    if (!created) {
        gpu->api->clReleaseMemObject(buffer);
        return NO_MEMORY();
    }
    *created = (struct ocl_memory){.buffer = buffer, .bytes = bytes};
    *memory = created;
    return QMAT_OK;
}

void ocl_free(void *handle, void *memory)
{
    const struct ocl *gpu = handle;
    struct ocl_memory *self = memory;
    if (self->image)
        gpu->api->clReleaseMemObject(self->image);
    gpu->api->clReleaseMemObject(self->buffer);
    free(self);
}

enum qmat_status ocl_write(void *handle, void *memory, uint64_t offset, const void *data,
                           uint64_t bytes)
{
    const struct ocl *gpu = handle;
    return OCL_CALL(gpu->api, clEnqueueWriteBuffer, gpu->queue, ocl_buffer(memory), CL_TRUE, offset,
                    bytes, data, 0, NULL, NULL);
}

enum qmat_status ocl_read(void *handle, void *memory, uint64_t offset, void *data, uint64_t bytes)
{
    const struct ocl *gpu = handle;
    return OCL_CALL(gpu->api, clEnqueueReadBuffer, gpu->queue, ocl_buffer(memory), CL_TRUE, offset,
                    bytes, data, 0, NULL, NULL);
}

cl_mem ocl_buffer(const struct ocl_memory *memory)
{
    return memory->buffer;
}

uint64_t ocl_bytes(const struct ocl_memory *memory)
{
    return memory->bytes;
}

bool ocl_fits_image(const struct ocl *gpu, const struct ocl_memory *memory)
{
    return memory->bytes <= gpu->info.max_image_bytes &&
           memory->bytes / OCL_TEXEL_BYTES <= MIN(gpu->info.max_texels, INT32_MAX);
}

static enum qmat_status create_image(const struct ocl *gpu, struct ocl_memory *memory)
{
    const cl_image_format format = {CL_RGBA, CL_UNSIGNED_INT32};
    const cl_image_desc shape = {.image_type = CL_MEM_OBJECT_IMAGE1D_BUFFER,
                                 .image_width = memory->bytes / OCL_TEXEL_BYTES,
                                 .buffer = memory->buffer};
    OCL_TRY_CREATE(memory->image, gpu->api, clCreateImage, gpu->context, CL_MEM_READ_ONLY, &format,
                   &shape, NULL);
    return QMAT_OK;
}

enum qmat_status ocl_image(struct ocl *gpu, struct ocl_memory *memory, cl_mem *image)
{
    pthread_mutex_lock(&gpu->memory_lock);
    const enum qmat_status status = memory->image ? QMAT_OK : create_image(gpu, memory);
    *image = memory->image;
    pthread_mutex_unlock(&gpu->memory_lock);
    return status;
}

static enum qmat_status find_table(struct ocl *gpu, const void *key, size_t bytes,
                                   void (*fill)(const void *key, void *table), cl_mem *buffer)
{
    for (const struct table *table = gpu->tables; table; table = table->next) {
        *buffer = table->buffer;
        if (table->key == key)
            return QMAT_OK;
    }
    struct table *table = malloc(sizeof *table + bytes);
    if (!table)
        return NO_MEMORY();
    fill(key, table->words);
    cl_int code;
    *buffer = gpu->api->clCreateBuffer(gpu->context, CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR, bytes,
                                       table->words, &code);
    if (code == CL_SUCCESS) {
        *table = (struct table){gpu->tables, key, *buffer};
        gpu->tables = table;
    } else {
        free(table);
    }
    return ocl_status("clCreateBuffer", code);
}

enum qmat_status ocl_table(struct ocl *gpu, const void *key, size_t bytes,
                           void (*fill)(const void *key, void *table), cl_mem *buffer)
{
    pthread_mutex_lock(&gpu->memory_lock);
    const enum qmat_status status = find_table(gpu, key, bytes, fill, buffer);
    pthread_mutex_unlock(&gpu->memory_lock);
    return status;
}

void ocl_free_tables(struct ocl *gpu)
{
    while (gpu->tables) {
        struct table *table = gpu->tables;
        gpu->tables = table->next;
        gpu->api->clReleaseMemObject(table->buffer);
        free(table);
    }
}
