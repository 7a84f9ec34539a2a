/* Scratch buffers and images, which pass intermediate results between a list's kernels. */
#include "runtime.h"

#include <stdlib.h>

struct scratch {
    struct scratch *next;
    cl_mem memory;
    bool is_image, used;
    size_t width, height; /* a buffer is one row of bytes */
};

static enum qmat_status create(const struct ocl *gpu, struct scratch *scratch)
{
    if (!scratch->is_image) {
        OCL_TRY_CREATE(scratch->memory, gpu->api, clCreateBuffer, gpu->context, CL_MEM_READ_WRITE,
                       scratch->width, NULL);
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

static enum qmat_status take(struct ocl_list *list, bool is_image, size_t width, size_t height,
                             cl_mem *memory)
{
    for (struct scratch *old = list->scratch; old; old = old->next) {
        if (old->is_image == is_image && old->width >= width && old->height >= height) {
            old->used = true;
            *memory = old->memory;
            return QMAT_OK;
        }
    }
    struct scratch *scratch = malloc(sizeof *scratch);
    if (!scratch)
        return NO_MEMORY();
    *scratch = (struct scratch){list->scratch, NULL, is_image, true, width, height};
    const enum qmat_status status = create(list->gpu, scratch);
    *memory = scratch->memory;
    if (status == QMAT_OK)
        list->scratch = scratch;
    else
        free(scratch);
    return status;
}

enum qmat_status ocl_scratch_buffer(struct ocl_list *list, size_t bytes, cl_mem *buffer)
{
    return take(list, false, bytes, 1, buffer);
}

enum qmat_status ocl_scratch_image(struct ocl_list *list, size_t width, size_t height,
                                   cl_mem *image)
{
    return take(list, true, width, height, image);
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
