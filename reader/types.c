/* GGUF's type numbers, beyond the weight types of libqmat. */
#include "reader.h"

static const struct qmat_type_info other_types[] = {
    {.type = 9, "q8_1", 32, 36}, {.type = 15, "q8_K", 256, 292}, {.type = 24, "i8", 1, 1},
    {.type = 25, "i16", 1, 2},   {.type = 26, "i32", 1, 4},      {.type = 27, "i64", 1, 8},
    {.type = 28, "f64", 1, 8},
};

/* Those that ggml has dropped. Their numbers are not used again. */
static const char *const removed_types[] = {
    [4] = "Q4_2",      [5] = "Q4_3",        [31] = "Q4_0_4_4",   [32] = "Q4_0_4_8",
    [33] = "Q4_0_8_8", [36] = "IQ4_NL_4_4", [37] = "IQ4_NL_4_8", [38] = "IQ4_NL_8_8",
};

const struct qmat_type_info *gguf_type_get(enum qmat_type type)
{
    for (size_t i = 0; i < COUNT(other_types); i++)
        if (other_types[i].type == type)
            return &other_types[i];
    return qmat_type_get(type);
}

enum qmat_status require_known_type(const struct qmat_gguf_tensor *tensor)
{
    const uint32_t type = tensor->type;
    if (tensor->data)
        return QMAT_OK;
    if (type < COUNT(removed_types) && removed_types[type])
        return FAIL(QMAT_UNSUPPORTED,
                    "tensor '%.200s' has type %s, which llama.cpp has removed; quantize the model "
                    "again, to %s",
                    tensor->name, removed_types[type], type < 36 ? "Q4_0" : "IQ4_NL");
    return FAIL(QMAT_UNSUPPORTED,
                "tensor '%.200s' has unknown type %u, of a newer llama.cpp or of a fork",
                tensor->name, type);
}
