/* A list's own memory: buffers and images that pass intermediate results between its kernels, and
 * small tables that they read. */
#include "runtime.h"

#include <stdlib.h>

struct scratch {
    struct scratch *next;
    cl_mem memory;
    bool used;
    enum {
        BUFFER,
        IMAGE,
        TABLE,
    } kind;
    size_t width, height; /* a buffer or a table is one row of bytes */
    uint64_t digest;      /* of a table's key */
};

static bool reuse(struct ocl_list *list, const struct scratch *wanted, cl_mem *memory)
{
    for (struct scratch *old = list->scratch; old; old = old->next) {
        if (old->kind == wanted->kind && old->digest == wanted->digest &&
            old->width >= wanted->width && old->height >= wanted->height) {
            old->used = true;
            *memory = old->memory;
            return true;
        }
    }
    return false;
}

static enum qmat_status create(const struct ocl *gpu, struct scratch *scratch, void *table)
{
    if (scratch->kind != IMAGE) {
        OCL_TRY_CREATE(scratch->memory, gpu->api, clCreateBuffer, gpu->context,
                       table ? CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR : CL_MEM_READ_WRITE,
                       scratch->width, table);
        return QMAT_OK;
    }
    const cl_image_format format = {CL_RGBA, CL_HALF_FLOAT};
    const cl_image_desc shape = {.image_type = CL_MEM_OBJECT_IMAGE2D,
                                 .image_width = scratch->width,
                                 .image_height = scratch->height};
    OCL_TRY_CREATE(scratch->memory, gpu->api, clCreateImage, gpu->context, CL_MEM_READ_WRITE,
                   &format, &shape, NULL);
    return QMAT_OK;
}

static enum qmat_status add(struct ocl_list *list, const struct scratch *wanted, void *table,
                            cl_mem *memory)
{
    struct scratch *scratch = malloc(sizeof *scratch);
    if (!scratch)
        return NO_MEMORY();
    *scratch = *wanted;
    scratch->next = list->scratch;
    scratch->used = true;
    const enum qmat_status status = create(list->gpu, scratch, table);
    *memory = scratch->memory;
    if (status == QMAT_OK)
        list->scratch = scratch;
    else
        free(scratch);
    return status;
}

enum qmat_status ocl_scratch_buffer(struct ocl_list *list, size_t bytes, cl_mem *buffer)
{
    const struct scratch wanted = {.kind = BUFFER, .width = bytes};
    return reuse(list, &wanted, buffer) ? QMAT_OK : add(list, &wanted, NULL, buffer);
}

enum qmat_status ocl_scratch_image(struct ocl_list *list, size_t width, size_t height,
                                   cl_mem *image)
{
    const struct scratch wanted = {.kind = IMAGE, .width = width, .height = height};
    return reuse(list, &wanted, image) ? QMAT_OK : add(list, &wanted, NULL, image);
}

enum qmat_status ocl_scratch_table(struct ocl_list *list, const void *key, size_t key_bytes,
                                   size_t bytes, void (*fill)(const void *key, void *table),
                                   cl_mem *buffer)
{
    const struct scratch wanted = {
        .kind = TABLE, .width = bytes, .digest = qmat_digest(0, key, key_bytes)};
    if (reuse(list, &wanted, buffer))
        return QMAT_OK;
    void *table = malloc(bytes);
    if (!table)
        return NO_MEMORY();
    fill(key, table);
    const enum qmat_status status = add(list, &wanted, table, buffer);
    free(table);
    return status;
}

void ocl_trim_scratch(struct ocl_list *list)
{
    for (struct scratch **link = &list->scratch; *link;) {
        struct scratch *scratch = *link;
        if (scratch->used) {
            scratch->used = false;
            link = &scratch->next;
            continue;
        }
        *link = scratch->next;
        list->gpu->api->clReleaseMemObject(scratch->memory);
        free(scratch);
    }
}
