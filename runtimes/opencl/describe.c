/* Queries a device's identity, features and limits. */
#include "runtime.h"

#include <CL/cl_ext.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum info_string {
    NAME,
    VERSION_STRING,
    DRIVER,
    EXTENSIONS,
    STRINGS,
};

static enum qmat_status query_strings(const struct ocl_api *api, cl_device_id id,
                                      char *strings[STRINGS])
{
    static const cl_device_info names[STRINGS] = {CL_DEVICE_NAME, CL_DEVICE_VERSION,
                                                  CL_DRIVER_VERSION, CL_DEVICE_EXTENSIONS};
    for (size_t i = 0; i < STRINGS; i++) {
        size_t bytes;
        TRY(OCL_CALL(api, clGetDeviceInfo, id, names[i], 0, NULL, &bytes));
        if (!(strings[i] = calloc(bytes + 1, 1)))
            return NO_MEMORY();
        TRY(OCL_CALL(api, clGetDeviceInfo, id, names[i], bytes, strings[i], NULL));
    }
    return QMAT_OK;
}

static bool has_extension(const char *extensions, const char *name)
{
    const size_t length = strlen(name);
    for (const char *at = extensions; (at = strstr(at, name)); at += length)
        if (at[length] == ' ' || !at[length])
            return true;
    return false;
}

/* The first number after `word`, or 0. */
static unsigned number_after(const char *string, const char *word)
{
    const char *at = strstr(string, word);
    return at ? (unsigned) strtoul(at + strcspn(at, "0123456789"), NULL, 10) : 0;
}

/* Qualcomm's driver may give the model in the version alone. Mesa's calls an Adreno 630 "FD630". */
static void detect_adreno(char *const strings[STRINGS], struct ocl_info *info)
{
    const char *name = strings[NAME];
    const unsigned mesa_model = strncmp(name, "FD", 2) == 0 ? number_after(name, "FD") : 0;
    info->adreno =
        mesa_model || strstr(name, "Adreno") || strstr(strings[VERSION_STRING], "Adreno");
    info->model =
        MAX(number_after(name, "Adreno"), number_after(strings[VERSION_STRING], "Adreno"));
    info->model = MAX(info->model, mesa_model);
}

static void parse_strings(char *const strings[STRINGS], struct ocl_info *info)
{
    (void) snprintf(info->name, sizeof info->name, "%s", strings[NAME]);
    /* Qualcomm's string includes the compiler's version, so a new compiler gets a new cache. */
    (void) snprintf(info->driver, sizeof info->driver, "%s (%s)", strings[DRIVER],
                    strings[VERSION_STRING]);
    info->version = 10 * number_after(strings[VERSION_STRING], "OpenCL") +
                    number_after(strings[VERSION_STRING], ".");
    info->fp16 = has_extension(strings[EXTENSIONS], "cl_khr_fp16");
    info->subgroups = has_extension(strings[EXTENSIONS], "cl_khr_subgroups") && info->version >= 20;
    info->wave_sizes = has_extension(strings[EXTENSIONS], "cl_qcom_reqd_sub_group_size");
    info->has_uuid = has_extension(strings[EXTENSIONS], "cl_khr_device_uuid");
    info->nvidia = strstr(strings[VERSION_STRING], "CUDA") != NULL;
    detect_adreno(strings, info);
}

#define QUERY(name, value) \
    TRY(OCL_CALL(api, clGetDeviceInfo, id, name, sizeof(value), &(value), NULL))

static enum qmat_status query_kind(const struct ocl_api *api, cl_device_id id,
                                   struct ocl_info *info)
{
    cl_device_type type;
    cl_bool unified, compiler, little_endian;
    QUERY(CL_DEVICE_TYPE, type);
    QUERY(CL_DEVICE_HOST_UNIFIED_MEMORY, unified);
    QUERY(CL_DEVICE_COMPILER_AVAILABLE, compiler);
    QUERY(CL_DEVICE_ENDIAN_LITTLE, little_endian);
    cl_device_fp_config halves = 0;
    if (info->fp16)
        QUERY(CL_DEVICE_HALF_FP_CONFIG, halves);
    info->half_denorms = halves & CL_FP_DENORM;
    if (info->has_uuid)
        QUERY(CL_DEVICE_UUID_KHR, info->uuid);
    info->compiler = compiler;
    info->little_endian = little_endian;
    if (type & CL_DEVICE_TYPE_CPU)
        info->kind = QMAT_DEVICE_SOFTWARE;
    else
        info->kind = unified || info->adreno ? QMAT_DEVICE_INTEGRATED : QMAT_DEVICE_DISCRETE;
    return QMAT_OK;
}

static enum qmat_status query_limits(const struct ocl_api *api, cl_device_id id,
                                     struct ocl_info *info)
{
    cl_bool images;
    QUERY(CL_DEVICE_GLOBAL_MEM_SIZE, info->memory_bytes);
    QUERY(CL_DEVICE_MAX_MEM_ALLOC_SIZE, info->max_allocation);
    QUERY(CL_DEVICE_LOCAL_MEM_SIZE, info->local_bytes);
    QUERY(CL_DEVICE_MAX_WORK_GROUP_SIZE, info->max_threads);
    QUERY(CL_DEVICE_IMAGE_SUPPORT, images);
    info->max_allocation = MIN(info->max_allocation, SIZE_MAX);
    if (!images || info->version < 12)
        return QMAT_OK;
    QUERY(CL_DEVICE_IMAGE_MAX_BUFFER_SIZE, info->max_texels);
    QUERY(CL_DEVICE_IMAGE2D_MAX_WIDTH, info->max_width);
    QUERY(CL_DEVICE_IMAGE2D_MAX_HEIGHT, info->max_height);
    info->max_image_bytes = info->max_allocation;
    return QMAT_OK;
}

enum qmat_status ocl_describe(const struct ocl_api *api, cl_device_id id, struct ocl_info *info)
{
    *info = (struct ocl_info){0};
    char *strings[STRINGS] = {0};
    const enum qmat_status status = query_strings(api, id, strings);
    if (status == QMAT_OK)
        parse_strings(strings, info);
    for (size_t i = 0; i < STRINGS; i++)
        free(strings[i]);
    TRY(status);
    TRY(query_kind(api, id, info));
    return query_limits(api, id, info);
}
