/* The OpenCL runtime, as the code that launches kernels sees it. */
#ifndef QMAT_OPENCL_OCL_H
#define QMAT_OPENCL_OCL_H

#include "api.h"

extern const struct qmat_runtime ocl_runtime;

struct ocl;        /* an open device: the runtime's handle */
struct ocl_memory; /* what allocate() gives */
struct ocl_list;

#define OCL_TEXEL_BYTES 16

/* A device's features and limits. Once it is open, they are masked by the opencl.* settings. */
struct ocl_info {
    char name[256];
    char driver[512];
    uint8_t uuid[16];
    enum qmat_device_kind kind;
    unsigned version; /* of OpenCL: 12 for 1.2 */
    bool adreno, nvidia;
    unsigned model; /* 740 for an Adreno 740; 0 if it does not say */

    bool compiler, little_endian, has_uuid;
    bool fp16, subgroups, wave_sizes;
    bool half_denorms; /* arithmetic in halves keeps subnormals */
    uint64_t memory_bytes, max_allocation, local_bytes;
    size_t max_threads, max_groups;
    /* Size limits of 1-D buffer images and of 2-D images. All are 0 without images. */
    size_t max_texels, max_width, max_height;
    uint64_t max_image_bytes;
};

const struct ocl_info *ocl_get_info(const struct ocl *gpu);
const qmat_device *ocl_get_device(const struct ocl *gpu);

/* Memory. The runtime owns every cl_mem that it gives out. Any thread. */

cl_mem ocl_buffer(const struct ocl_memory *memory);
uint64_t ocl_bytes(const struct ocl_memory *memory);

/* Whether the memory can be read as a 1-D image of uint4, and that image. */
bool ocl_fits_image(const struct ocl *gpu, const struct ocl_memory *memory);
enum qmat_status ocl_image(struct ocl *gpu, struct ocl_memory *memory, cl_mem *image);

/* A table that lasts until the device closes. `fill` runs the first time that `key` is named. */
enum qmat_status ocl_table(struct ocl *gpu, const void *key, size_t bytes,
                           void (*fill)(const void *key, void *table), cl_mem *buffer);

/* Kernels */

struct ocl_text {
    const char *text;
    size_t length;
};

#define OCL_MAX_PARTS 11

struct ocl_source {
    const char *kernel;
    const char *label; /* for the log */
    const char *options;
    const struct ocl_text *parts[OCL_MAX_PARTS]; /* static, and joined in order up to a NULL */
};

/* Compiles a program, unless the device or the cache on disk has it. The device owns the kernel.
 * Any thread. */
enum qmat_status ocl_kernel(struct ocl *gpu, const struct ocl_source *source, cl_kernel *kernel);

/* The largest workgroup that the kernel takes, which its registers may hold below the device's. */
enum qmat_status ocl_kernel_max_threads(const struct ocl *gpu, cl_kernel kernel, size_t *threads);

/* Lists. Commands run one after the other, so every op of a list can use the same scratch. */

struct ocl *ocl_list_device(const struct ocl_list *list);

/* A buffer, and a 2-D image of four halves a texel, of at least these sizes. */
enum qmat_status ocl_scratch_buffer(struct ocl_list *list, size_t bytes, cl_mem *buffer);
enum qmat_status ocl_scratch_image(struct ocl_list *list, size_t width, size_t height,
                                   cl_mem *image);

/* A read-only buffer that the list's ops share. `fill` runs unless the list has one for a key of
 * the same bytes. */
enum qmat_status ocl_scratch_table(struct ocl_list *list, const void *key, size_t key_bytes,
                                   size_t bytes, void (*fill)(const void *key, void *table),
                                   cl_mem *buffer);

#define OCL_MAX_CONSTANTS 640
#define OCL_MAX_MEMORIES 10

/* A kernel takes a struct of constants, and then buffers and images. Its grid has one dimension. */
struct ocl_launch {
    cl_kernel kernel;
    size_t groups, threads;
    size_t constant_bytes, memory_count;
    uint8_t constants[OCL_MAX_CONSTANTS];
    cl_mem memories[OCL_MAX_MEMORIES];
};

enum qmat_status ocl_list_launch(struct ocl_list *list, const struct ocl_launch *launch);

#endif
