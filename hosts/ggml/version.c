/* ggml changes the structs of its back ends without raising GGML_BACKEND_API_VERSION, and a
 * mismatch would call the wrong functions. So the versions must be equal. The llama.cpp builds
 * between two releases of ggml all carry one version, so the layouts are probed as well. */
#include "adapter.h"

#include <string.h>

/* Each probe calls ggml's getter for the field after a table of functions. If ggml's table is
 * longer than ours, the getter reads this zero padding. */
#define PADDED(name)        \
    struct {                \
        struct name object; \
        void *padding[64];  \
    }

/* The first thing that ggml lays out otherwise than our headers do, or NULL. */
static const char *first_difference(void)
{
    PADDED(ggml_backend_reg) registry = {0};
    PADDED(ggml_backend_device) device = {.object.reg = &registry.object};
    PADDED(ggml_backend) backend = {.object.device = &device.object};
    PADDED(ggml_backend_buffer_type) type = {.object.device = &device.object};
    PADDED(ggml_backend_buffer) buffer = {.object.buft = &type.object};
    PADDED(ggml_tensor) tensor = {0};

    if (ggml_backend_dev_backend_reg(&device.object) != &registry.object)
        return "struct ggml_backend_device";
    if (ggml_backend_get_device(&backend.object) != &device.object)
        return "struct ggml_backend";
    if (ggml_backend_buft_get_device(&type.object) != &device.object)
        return "struct ggml_backend_buffer_type";
    if (ggml_backend_buffer_get_type(&buffer.object) != &type.object)
        return "struct ggml_backend_buffer";
    if (ggml_get_name(&tensor.object) != tensor.object.name)
        return "struct ggml_tensor";
    if (strcmp(ggml_op_name(GGML_OP_MUL_MAT), "MUL_MAT") != 0 ||
        strcmp(ggml_op_name(GGML_OP_MUL_MAT_ID), "MUL_MAT_ID") != 0 ||
        strcmp(ggml_op_name(GGML_OP_TRANSPOSE), "TRANSPOSE") != 0)
        return "enum ggml_op";
    return NULL;
}

bool ggml_matches(void)
{
    static const char remedy[] = "build it with --with-ggml-source set to this program's source";
    if (strcmp(ggml_version(), BUILT_FOR_GGML) != 0) {
        report(GGML_LOG_LEVEL_ERROR, "built for ggml %s, but this program has ggml %s; %s",
               BUILT_FOR_GGML, ggml_version(), remedy);
        return false;
    }
    const char *difference = first_difference();
    if (difference)
        report(GGML_LOG_LEVEL_ERROR, "built with another %s than ggml %s (commit %s) has; %s",
               difference, ggml_version(), ggml_commit(), remedy);
    return !difference;
}
