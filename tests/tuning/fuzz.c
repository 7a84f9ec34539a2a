/* A libFuzzer target for core/tuning/text.c. Any bytes may be refused. What is accepted must take
 * one more entry, and give it back along with those that it had. */
#include "core/tuning/text.h"

#include <stdlib.h>
#include <string.h>

static const struct qmat_tuned added = {.plugin = "p",
                                        .op = QMAT_OP_MUL_MAT,
                                        .type = QMAT_TYPE_Q4_0,
                                        .least_n = 1,
                                        .most_n = 1,
                                        .settings = "a=1",
                                        .note = "a\nnote"};

static size_t count_others(const struct tuning_text *parsed)
{
    size_t count = 0;
    for (size_t i = 0; i < parsed->entry_count; i++) {
        const struct qmat_tuned *tuned = &parsed->entries[i].tuned;
        count += strcmp(tuned->plugin, added.plugin) != 0 || tuned->op != added.op ||
                 tuned->type != added.type || tuned->precision != added.precision ||
                 tuned->most_n != added.most_n;
    }
    return count;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    struct tuning_text parsed;
    if (qmat_tuning_parse((const char *) data, bytes, &parsed) == QMAT_OK &&
        bytes < TUNING_MAX_BYTES / 2) {
        const size_t others = count_others(&parsed);
        if (qmat_tuning_amend(&parsed, &added) != QMAT_OK || parsed.entry_count != others + 1 ||
            strcmp(parsed.entries[others].tuned.settings, added.settings) != 0)
            abort();
    }
    qmat_tuning_text_free(&parsed);
    return 0;
}
