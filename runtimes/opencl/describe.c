/* What a device is and what it has, from the driver's answers. */
#include "runtime.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum text {
    NAME,
    STANDARD,
    DRIVER,
    EXTENSIONS,
    TEXTS,
};

static enum qmat_status ask_texts(const struct ocl_api *api, cl_device_id id, char *texts[TEXTS])
{
    static const cl_device_info names[TEXTS] = {CL_DEVICE_NAME, CL_DEVICE_VERSION,
                                                CL_DRIVER_VERSION, CL_DEVICE_EXTENSIONS};
    for (size_t i = 0; i < TEXTS; i++) {
        size_t bytes;
        TRY(OCL_CALL(api, clGetDeviceInfo, id, names[i], 0, NULL, &bytes));
        if (!(texts[i] = calloc(bytes + 1, 1)))
            return NO_MEMORY();
        TRY(OCL_CALL(api, clGetDeviceInfo, id, names[i], bytes, texts[i], NULL));
    }
    return QMAT_OK;
}

static bool lists(const char *extensions, const char *name)
{
    const size_t length = strlen(name);
    for (const char *at = extensions; (at = strstr(at, name)); at += length)
        if (at[length] == ' ' || !at[length])
            return true;
    return false;
}

/* The first number after `word`, or 0. */
static unsigned number_after(const char *text, const char *word)
{
    const char *at = strstr(text, word);
    return at ? (unsigned) strtoul(at + strcspn(at, "0123456789"), NULL, 10) : 0;
}

/* Qualcomm's driver may give the model in the version alone. Mesa's calls an Adreno 630 "FD630". */
static void recognise(char *const texts[TEXTS], struct ocl_info *info)
{
    const char *name = texts[NAME];
    const unsigned mesa_model = strncmp(name, "FD", 2) == 0 ? number_after(name, "FD") : 0;
    info->adreno = mesa_model || strstr(name, "Adreno") || strstr(texts[STANDARD], "Adreno");
    info->model = MAX(number_after(name, "Adreno"), number_after(texts[STANDARD], "Adreno"));
    info->model = MAX(info->model, mesa_model);
}

static void read_texts(char *const texts[TEXTS], struct ocl_info *info)
{
    (void) snprintf(info->name, sizeof info->name, "%s", texts[NAME]);
    /* Qualcomm's holds the compiler's version, so a new compiler gets a new cache. */
    (void) snprintf(info->driver, sizeof info->driver, "%s (%s)", texts[DRIVER], texts[STANDARD]);
    info->version =
        10 * number_after(texts[STANDARD], "OpenCL") + number_after(texts[STANDARD], ".");
    info->fp16 = lists(texts[EXTENSIONS], "cl_khr_fp16");
    info->subgroups = lists(texts[EXTENSIONS], "cl_khr_subgroups") && info->version >= 20;
    info->wave_sizes = lists(texts[EXTENSIONS], "cl_qcom_reqd_sub_group_size");
    recognise(texts, info);
}

#define ASK(name, place) \
    TRY(OCL_CALL(api, clGetDeviceInfo, id, name, sizeof(place), &(place), NULL))

static enum qmat_status ask_kind(const struct ocl_api *api, cl_device_id id, struct ocl_info *info)
{
    cl_device_type type;
    cl_bool unified, compiler, little_endian;
    ASK(CL_DEVICE_TYPE, type);
    ASK(CL_DEVICE_HOST_UNIFIED_MEMORY, unified);
    ASK(CL_DEVICE_COMPILER_AVAILABLE, compiler);
    ASK(CL_DEVICE_ENDIAN_LITTLE, little_endian);
    info->compiler = compiler;
    info->little_endian = little_endian;
    if (type & CL_DEVICE_TYPE_CPU)
        info->kind = QMAT_DEVICE_SOFTWARE;
    else
        info->kind = unified || info->adreno ? QMAT_DEVICE_INTEGRATED : QMAT_DEVICE_DISCRETE;
    return QMAT_OK;
}

static enum qmat_status ask_limits(const struct ocl_api *api, cl_device_id id,
                                   struct ocl_info *info)
{
    cl_bool images;
    ASK(CL_DEVICE_GLOBAL_MEM_SIZE, info->memory_bytes);
    ASK(CL_DEVICE_MAX_MEM_ALLOC_SIZE, info->max_allocation);
    ASK(CL_DEVICE_LOCAL_MEM_SIZE, info->local_bytes);
    ASK(CL_DEVICE_MAX_WORK_GROUP_SIZE, info->max_threads);
    ASK(CL_DEVICE_IMAGE_SUPPORT, images);
    info->max_allocation = MIN(info->max_allocation, SIZE_MAX);
    if (!images || info->version < 12)
        return QMAT_OK;
    ASK(CL_DEVICE_IMAGE_MAX_BUFFER_SIZE, info->max_texels);
    ASK(CL_DEVICE_IMAGE2D_MAX_WIDTH, info->max_width);
    ASK(CL_DEVICE_IMAGE2D_MAX_HEIGHT, info->max_height);
    info->max_image_bytes = info->max_allocation;
    return QMAT_OK;
}

enum qmat_status ocl_describe(const struct ocl_api *api, cl_device_id id, struct ocl_info *info)
{
    *info = (struct ocl_info){0};
    char *texts[TEXTS] = {0};
    const enum qmat_status status = ask_texts(api, id, texts);
    if (status == QMAT_OK)
        read_texts(texts, info);
    for (size_t i = 0; i < TEXTS; i++)
        free(texts[i]);
    TRY(status);
    TRY(ask_kind(api, id, info));
    return ask_limits(api, id, info);
}
