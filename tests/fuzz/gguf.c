/* Any bytes are refused with a reason, or give tensors that lie within the file and have names that
 * are safe to print. */
#include "tools/files/gguf.h"
#include "fuzz.h"
#include "tools/cli/text.h"
#include "tools/harness/util.h"

#include <locale.h>
#include <stdlib.h>
#include <string.h>

static void check_name(const char *name)
{
    for (const char *at = name; *at; at++)
        assert((unsigned char) *at >= ' ' && *at != '\x7f');
    char *again = escape(name, strlen(name));
    assert(strcmp(again, name) == 0);
    free(again);
}

static void check_blocks(const struct matrices *w, struct bytes file)
{
    assert(!w->blocks == !gguf_type_name(w->type));
    if (!qmat_type_get(w->type))
        return;
    /* A double is exact for any size that fits in memory, and does not wrap for the others. */
    const struct qmat_type_info *info = qmat_type_get(w->type);
    double bytes = (double) info->block_bytes / info->block_weights;
    for (int dim = 0; dim < QMAT_MAX_DIMS; dim++)
        bytes *= (double) w->shape[dim];
    const uint8_t *blocks = w->blocks;
    assert(w->shape[0] % info->block_weights == 0);
    assert(blocks >= file.data && (double) (blocks - file.data) + bytes <= (double) file.size);
}

__attribute__((constructor)) static void take_names_as_utf8(void)
{
    assert(setlocale(LC_CTYPE, "C.UTF-8"));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct bytes file = {data, size};
    struct gguf gguf;
    qmat_fail(QMAT_OK, "%s", "");
    enum qmat_status status = gguf_parse(file, &gguf);
    assert(!status || *qmat_last_error());
    for (size_t i = 0; !status && i < gguf.tensor_count; i++) {
        check_name(gguf.tensors[i].name);
        check_blocks(&gguf.tensors[i].matrices, file);
    }
    gguf_free(&gguf);
    return 0;
}
