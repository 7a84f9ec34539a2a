/* Any bytes are refused with a reason, or give values and tensors that lie within the file, and
 * names that are safe to print once they are escaped. */
#include "fuzz.h"
#include "tools/cli/text.h"

#include <qmat_gguf.h>

#include <locale.h>
#include <stdlib.h>
#include <string.h>

static void check_name(const struct qmat_gguf_tensor *tensor)
{
    char *name = escape(tensor->name, strlen(tensor->name));
    for (const char *at = name; *at; at++)
        assert((unsigned char) *at >= ' ' && *at != '\x7f');
    char *again = escape(name, strlen(name));
    assert(strcmp(again, name) == 0);
    free(again);
    free(name);
}

static void check_data(const struct qmat_gguf_tensor *tensor, const uint8_t *file, size_t size)
{
    assert(!tensor->data == !tensor->type_name);
    assert((qmat_gguf_verify(tensor) == QMAT_UNSUPPORTED) == !tensor->data);
    const struct qmat_type_info *info = qmat_type_get(tensor->type);
    if (!info)
        return;
    /* A double is exact for any size that fits in memory, and does not wrap for the others. */
    double bytes = (double) info->block_bytes / info->block_weights;
    for (int dim = 0; dim < QMAT_GGUF_MAX_DIMS; dim++)
        bytes *= (double) tensor->shape[dim];
    const uint8_t *data = tensor->data;
    assert(tensor->shape[0] % info->block_weights == 0 && bytes == (double) tensor->bytes);
    assert(data >= file && (double) (data - file) + bytes <= (double) size);
}

static void check_value(const qmat_gguf *file, const char *key, const char *end)
{
    struct qmat_gguf_value value;
    assert(qmat_gguf_get(file, key, &value) == QMAT_OK);
    for (struct qmat_gguf_value element; qmat_gguf_next(file, &value, &element);)
        assert(element.kind != QMAT_GGUF_STRING || element.data + element.count <= end);
    assert(value.kind != QMAT_GGUF_ARRAY || value.count == 0);
}

__attribute__((constructor)) static void take_names_as_utf8(void)
{
    assert(setlocale(LC_CTYPE, "C.UTF-8"));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    qmat_gguf *file;
    qmat_fail(QMAT_OK, "%s", "");
    assert(qmat_gguf_open_memory(data, size, &file) == QMAT_OK || *qmat_last_error());
    const struct qmat_gguf_tensor *tensor;
    for (size_t i = 0; (tensor = qmat_gguf_tensor_at(file, i)); i++) {
        check_name(tensor);
        check_data(tensor, data, size);
    }
    const char *key;
    for (size_t i = 0; (key = qmat_gguf_key_at(file, i)); i++)
        check_value(file, key, (const char *) data + size);
    qmat_gguf_close(file);
    return 0;
}
