/* Finding a tensor by its name, or else the names that the user may have meant. */
#include "reader.h"

#include <stdlib.h>
#include <string.h>

#define NEAREST_NAMES 3
#define COMPARED_LENGTH 96 /* of each name, when looking for the nearest */

static int by_name(const void *a, const void *b)
{
    const struct qmat_gguf_tensor *left = *(const struct qmat_gguf_tensor *const *) a;
    const struct qmat_gguf_tensor *right = *(const struct qmat_gguf_tensor *const *) b;
    return strcmp(left->name, right->name);
}

enum qmat_status index_names(qmat_gguf *file)
{
    const struct qmat_gguf_tensor **sorted = file->by_name =
        (const struct qmat_gguf_tensor **) calloc(file->tensor_count + 1, sizeof(void *));
    if (!sorted)
        return NO_MEMORY();
    for (size_t i = 0; i < file->tensor_count; i++)
        sorted[i] = &file->tensors[i];
    qsort((void *) sorted, file->tensor_count, sizeof(void *), by_name);
    for (size_t i = 1; i < file->tensor_count; i++)
        REQUIRE(by_name(&sorted[i - 1], &sorted[i]) != 0, "two tensors are named '%.200s'",
                sorted[i]->name);
    return QMAT_OK;
}

/* Levenshtein's. */
static size_t edit_distance(const char *a, const char *b)
{
    const size_t a_length = strnlen(a, COMPARED_LENGTH);
    const size_t b_length = strnlen(b, COMPARED_LENGTH);
    size_t row[COMPARED_LENGTH + 1];
    for (size_t j = 0; j <= COMPARED_LENGTH; j++)
        row[j] = j;
    for (size_t i = 0; i < a_length; i++) {
        size_t diagonal = row[0]++;
        for (size_t j = 0; j < b_length; j++) {
            const size_t replaced = diagonal + (a[i] != b[j]);
            diagonal = row[j + 1];
            row[j + 1] = MIN(replaced, 1 + MIN(row[j], row[j + 1]));
        }
    }
    return row[b_length];
}

static void fail_with_nearest(const qmat_gguf *file, const char *name)
{
    struct candidate {
        const char *name;
        size_t distance;
    } nearest[NEAREST_NAMES + 1];
    size_t count = 0;
    for (size_t i = 0; i < file->tensor_count; i++) {
        /* Users often leave off ".weight", so a name that holds theirs comes first. */
        const char *other = file->tensors[i].name;
        const size_t distance = strstr(other, name) ? 0 : edit_distance(name, other);
        size_t place = count;
        for (; place > 0 && nearest[place - 1].distance > distance; place--)
            nearest[place] = nearest[place - 1];
        nearest[place] = (struct candidate){other, distance};
        count = MIN(count + 1, NEAREST_NAMES);
    }
    qmat_fail(QMAT_INVALID, "the model has no tensor '%.200s'; the nearest names: %.200s", name,
              count ? nearest[0].name : "none");
    for (size_t i = 1; i < count; i++)
        qmat_fail(QMAT_INVALID, "%s, %.200s", qmat_last_error(), nearest[i].name);
}

const struct qmat_gguf_tensor *qmat_gguf_find(const qmat_gguf *file, const char *name)
{
    if (!file || !name) {
        qmat_fail(QMAT_INVALID, "the file or the name is NULL");
        return NULL;
    }
    const struct qmat_gguf_tensor *wanted = QMAT_PARAMS(qmat_gguf_tensor, .name = name);
    const struct qmat_gguf_tensor *const *found =
        bsearch(&wanted, (void *) file->by_name, file->tensor_count, sizeof(void *), by_name);
    if (!found)
        fail_with_nearest(file, name);
    return found ? *found : NULL;
}
