/* The keys of an open file, and their values. */
#include "reader.h"

#include <string.h>

const char *qmat_gguf_key_at(const qmat_gguf *file, size_t index)
{
    return file && index < file->key_count ? file->keys[index].name : NULL;
}

/* Of a key that is there twice, the last value counts. */
enum qmat_status qmat_gguf_get(const qmat_gguf *file, const char *key,
                               struct qmat_gguf_value *value)
{
    REQUIRE(file && key && value, "the file, the key or the place for its value is NULL");
    for (size_t i = file->key_count; i-- > 0;) {
        if (strcmp(file->keys[i].name, key) == 0) {
            *value = file->keys[i].value;
            return QMAT_OK;
        }
    }
    return FAIL(QMAT_INVALID, "the model's metadata has no key '%.200s'", key);
}

enum qmat_status qmat_gguf_get_integer(const qmat_gguf *file, const char *key, int64_t *integer)
{
    REQUIRE(integer, "the place for the integer is NULL");
    struct qmat_gguf_value value = {0};
    TRY(qmat_gguf_get(file, key, &value));
    REQUIRE(kind_is_integer(value.kind), "the model's %.200s is not a whole number", key);
    REQUIRE(value.kind != QMAT_GGUF_U64 || value.integer >= 0, "the model's %.200s is over 2^63",
            key);
    *integer = value.integer;
    return QMAT_OK;
}

enum qmat_status qmat_gguf_get_real(const qmat_gguf *file, const char *key, double *real)
{
    REQUIRE(real, "the place for the real is NULL");
    struct qmat_gguf_value value = {0};
    TRY(qmat_gguf_get(file, key, &value));
    REQUIRE(kind_is_integer(value.kind) || value.kind == QMAT_GGUF_F32 ||
                value.kind == QMAT_GGUF_F64,
            "the model's %.200s is not a number", key);
    *real = value.real;
    return QMAT_OK;
}

bool qmat_gguf_next(const qmat_gguf *file, struct qmat_gguf_value *array,
                    struct qmat_gguf_value *element)
{
    if (!file || !array || !element || array->kind != QMAT_GGUF_ARRAY || array->count == 0)
        return false;
    const struct bytes contents = file->parts[0].contents;
    struct cursor cursor = {contents, .at = (uintptr_t) array->data - (uintptr_t) contents.data};
    if (cursor.at > contents.size || array->element_kind > QMAT_GGUF_F64)
        return false;
    const struct qmat_gguf_value first = take_value(&cursor, array->element_kind);
    array->data = (const char *) contents.data + cursor.at;
    array->count--;
    *element = first;
    return cursor.status == QMAT_OK;
}
