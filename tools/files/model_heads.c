#include "model_heads.h"

#include "core/common/status.h"
#include "tools/harness/util.h"

#include <fnmatch.h>
#include <stdio.h>

#define NAME_BYTES 128
/* The largest models have 128 heads, and heads of 576 channels. */
#define MAX_HEADS 1024
#define MAX_HEAD_SIZE 4096
#define MAX_WIDTH (MAX_HEADS * MAX_HEAD_SIZE)

/* It is empty if the file names none. */
static void read_architecture(const struct model *model, char name[NAME_BYTES])
{
    struct qmat_gguf_value value;
    name[0] = '\0';
    if (!qmat_gguf_get(model->file, "general.architecture", &value) &&
        value.kind == QMAT_GGUF_STRING)
        snprintf(name, NAME_BYTES, "%.*s", (int) MIN(value.count, NAME_BYTES - 1), value.data);
}

bool model_is(const struct model *model, const char *pattern)
{
    char name[NAME_BYTES];
    read_architecture(model, name);
    return fnmatch(pattern, name, FNM_EXTMATCH) == 0;
}

/* One number for all blocks, or an array with one for each. An absent key leaves `length` alone,
 * and is an error if that is 0. */
static enum qmat_status read_length(const struct model *model, const char *suffix, uint64_t block,
                                    int most, uint64_t *length)
{
    char architecture[NAME_BYTES], key[2 * NAME_BYTES];
    read_architecture(model, architecture);
    REQUIRE(architecture[0], "the file has no general.architecture");
    snprintf(key, sizeof key, "%s.%s", architecture, suffix);
    struct qmat_gguf_value value;
    if (qmat_gguf_get(model->file, key, &value))
        return *length ? QMAT_OK : FAIL(QMAT_INVALID, "the file has no %s", key);
    struct qmat_gguf_value array = value;
    for (uint64_t i = 0; array.kind == QMAT_GGUF_ARRAY && i <= block; i++)
        REQUIRE(qmat_gguf_next(model->file, &array, &value), "%s has no value for block %" PRIu64,
                key, block);
    const bool is_integer =
        value.kind <= QMAT_GGUF_I32 || value.kind == QMAT_GGUF_U64 || value.kind == QMAT_GGUF_I64;
    REQUIRE(is_integer && value.integer >= 1 && value.integer <= most,
            "%s is not a whole number from 1 to %d", key, most);
    *length = (uint64_t) value.integer;
    return QMAT_OK;
}

/* The values are llama.cpp's defaults. The base does not bear on the time. */
static struct qmat_rope_params rope_of(const struct model *model, uint64_t block, uint64_t dk)
{
    uint64_t dims = dk;
    if (read_length(model, "rope.dimension_count", block, (int) dk, &dims))
        dims = dk;
    const bool adjacent = model_is(model, "@(llama|granite|mistral|smollm|deepseek|internlm)*");
    return *QMAT_PARAMS(qmat_rope_params, .layout = adjacent ? QMAT_ROPE_ADJACENT : QMAT_ROPE_NEOX,
                        .dims = (uint32_t) dims / 2 * 2, .base = 10000);
}

enum qmat_status model_heads_read(const struct model *model, uint64_t block,
                                  struct model_heads *heads)
{
    *heads = (struct model_heads){0};
    TRY(read_length(model, "attention.head_count", block, MAX_HEADS, &heads->heads));
    heads->kv_heads = heads->heads;
    TRY(read_length(model, "attention.head_count_kv", block, MAX_HEADS, &heads->kv_heads));
    REQUIRE(heads->kv_heads && heads->heads % heads->kv_heads == 0,
            "head_count_kv, %" PRIu64 ", does not divide head_count, %" PRIu64, heads->kv_heads,
            heads->heads);
    uint64_t width = 0;
    if (!read_length(model, "embedding_length", block, MAX_WIDTH, &width) && heads->heads &&
        width / heads->heads <= MAX_HEAD_SIZE)
        heads->dk = width / heads->heads;
    heads->dv = heads->dk;
    TRY(read_length(model, "attention.key_length", block, MAX_HEAD_SIZE, &heads->dk));
    heads->dv = heads->dv ? heads->dv : heads->dk;
    TRY(read_length(model, "attention.value_length", block, MAX_HEAD_SIZE, &heads->dv));
    heads->rope = rope_of(model, block, heads->dk);
    return QMAT_OK;
}
