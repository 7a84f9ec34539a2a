/* A libFuzzer target for core/tuning/text.c. Any bytes may be refused. What is accepted must take
 * one more entry, and give it back along with those that it had. */
#include "core/common/names.h"
#include "core/tuning/text.h"

#include <stdlib.h>
#include <string.h>

static const struct qmat_tuning_entry added = {.plugin = "p",
                                               .op = "mul_mat",
                                               .type = QMAT_TYPE_Q4_0,
                                               .least_n = 1,
                                               .most_n = 1,
                                               .settings = "a=1",
                                               .note = "a\nnote"};

static size_t count_others(const struct tuning_text *parsed)
{
    size_t count = 0;
    for (size_t i = 0; i < parsed->entry_count; i++) {
        const struct qmat_tuning_entry *tuned = &parsed->entries[i].tuned;
        count += parsed->entries[i].op != &qmat_tunable_ops[TUNABLE_MUL_MAT] || tuned->shape ||
                 !name_is(tuned->plugin, added.plugin) || tuned->type != added.type ||
                 tuned->precision != added.precision || tuned->most_n != added.most_n;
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
