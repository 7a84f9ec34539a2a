#include "model.h"

#include "tools/cli/text.h"
#include "tools/harness/generate.h"
#include "tools/harness/outliers.h"
#include "tools/harness/util.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* How llama.cpp ends the name of each part. */
#define PART_SUFFIX "-%05" PRIu64 "-of-%05" PRIu64 ".gguf"
#define PART_PATTERN "*-[0-9][0-9][0-9][0-9][0-9]-of-%05" PRIu64 ".gguf"
#define PART_SUFFIX_LENGTH (sizeof "-00001-of-00002.gguf" - 1)

#define NEAREST_NAMES 3
#define COMPARED_LENGTH 96 /* of each name, when looking for the nearest */

static void take_tensors(struct gguf *to, struct gguf *from)
{
    for (size_t i = 0; i < from->tensor_count; i++) {
        to->tensors = must_grow(to->tensors, to->tensor_count, sizeof *to->tensors);
        to->tensors[to->tensor_count++] = from->tensors[i];
    }
    from->tensor_count = 0;
    to->experts_used = MAX(to->experts_used, from->experts_used);
    to->parts = MAX(to->parts, from->parts);
    to->tensors_in_all_parts = MAX(to->tensors_in_all_parts, from->tensors_in_all_parts);
}

static enum qmat_status add_part(struct model *model, const char *path)
{
    model->parts = must_grow(model->parts, model->part_count, sizeof *model->parts);
    struct model_part *part = &model->parts[model->part_count++];
    part->path = must_format("%s", path);
    enum qmat_status status = file_map(path, &part->contents);
    if (status)
        return status;
    struct gguf gguf;
    status = gguf_parse(part->contents, &gguf);
    if (!status && model->gguf.tensor_count + gguf.tensor_count > GGUF_MAX_TENSORS)
        status =
            qmat_fail(QMAT_INVALID, "the model is over the limit of %d tensors", GGUF_MAX_TENSORS);
    if (!status)
        take_tensors(&model->gguf, &gguf);
    gguf_free(&gguf);
    return status;
}

static bool is_named_as_part(const char *path, uint64_t parts)
{
    char *pattern = must_format(PART_PATTERN, parts);
    bool matches = fnmatch(pattern, path, 0) == 0;
    free(pattern);
    return matches;
}

static bool open_parts(const char *path, uint64_t parts, struct model *model)
{
    if (parts > MODEL_MAX_PARTS) {
        complain("%s: %" PRIu64 " parts is over the limit of %d", path, parts, MODEL_MAX_PARTS);
        return false;
    }
    if (!is_named_as_part(path, parts)) {
        complain("%s: the model has %" PRIu64 " parts, which must keep names like NAME" PART_SUFFIX,
                 path, parts, (uint64_t) 1, parts);
        return false;
    }
    int stem = (int) (strlen(path) - PART_SUFFIX_LENGTH);
    bool ok = true;
    for (uint64_t part = 1; ok && part <= parts; part++) {
        char *name = must_format("%.*s" PART_SUFFIX, stem, path, part, parts);
        ok = !add_part(model, name);
        if (!ok)
            complain("%s (part %" PRIu64 " of %" PRIu64 "): %s", name, part, parts,
                     qmat_last_error());
        free(name);
    }
    uint64_t expected = model->gguf.tensors_in_all_parts;
    if (ok && expected && expected != model->gguf.tensor_count) {
        complain("%s: the parts hold %zu tensors and should hold %" PRIu64
                 "; are they of one model?",
                 path, model->gguf.tensor_count, expected);
        return false;
    }
    return ok;
}

static int by_name(const void *a, const void *b)
{
    return strcmp(*(const char *const *) a, *(const char *const *) b);
}

static const char *repeated_name(const struct gguf *gguf)
{
    const char **names = (const char **) must_alloc(gguf->tensor_count, sizeof *names);
    for (size_t i = 0; i < gguf->tensor_count; i++)
        names[i] = gguf->tensors[i].name;
    qsort((void *) names, gguf->tensor_count, sizeof *names, by_name);
    const char *repeated = NULL;
    for (size_t i = 1; i < gguf->tensor_count && !repeated; i++)
        repeated = strcmp(names[i - 1], names[i]) == 0 ? names[i] : NULL;
    free((void *) names);
    return repeated;
}

bool model_open(const char *path, struct model *model)
{
    *model = (struct model){0};
    if (add_part(model, path)) {
        complain("%s: %s", path, qmat_last_error());
        return false;
    }
    uint64_t parts = model->gguf.parts;
    if (parts > 1) {
        struct model whole = {0};
        bool opened = open_parts(path, parts, &whole);
        model_free(model);
        *model = whole;
        if (!opened)
            return false;
    }
    const char *repeated = repeated_name(&model->gguf);
    if (repeated)
        complain("%s: two tensors are named '%s'", path, repeated);
    return !repeated;
}

static void add_matrix(struct gguf *gguf, char *name, enum qmat_type type, uint64_t k, uint64_t m)
{
    gguf->tensors = must_grow(gguf->tensors, gguf->tensor_count, sizeof *gguf->tensors);
    struct gguf_tensor *tensor = &gguf->tensors[gguf->tensor_count++];
    tensor->name = name;
    tensor->dims = 2;
    tensor->matrices = (struct matrices){type, {k, m, 1, 1}, NULL};
}

static void add_layer(struct gguf *gguf, unsigned layer, uint64_t width)
{
    enum qmat_type finer = layer % 2 ? QMAT_TYPE_Q4_K : QMAT_TYPE_Q6_K;
    uint64_t inner = width * 7 / 2;
    const struct {
        const char *name;
        enum qmat_type type;
        uint64_t k, m;
    } matrices[] = {
        {"attn_q", QMAT_TYPE_Q4_K, width, width},   {"attn_k", QMAT_TYPE_Q4_K, width, width / 4},
        {"attn_v", finer, width, width / 4},        {"attn_output", QMAT_TYPE_Q4_K, width, width},
        {"ffn_gate", QMAT_TYPE_Q4_K, width, inner}, {"ffn_up", QMAT_TYPE_Q4_K, width, inner},
        {"ffn_down", finer, inner, width},
    };
    for (size_t i = 0; i < COUNT_OF(matrices); i++)
        add_matrix(gguf, must_format("blk.%u.%s.weight", layer, matrices[i].name), matrices[i].type,
                   matrices[i].k, matrices[i].m);
}

void model_generate(uint64_t width, unsigned layers, struct model *model)
{
    *model = (struct model){0};
    struct gguf *gguf = &model->gguf;
    for (unsigned layer = 0; layer < layers; layer++)
        add_layer(gguf, layer, width);
    add_matrix(gguf, must_format("output.weight"), QMAT_TYPE_Q6_K, width, 8 * width);

    uint64_t bytes = 0;
    for (size_t i = 0; i < gguf->tensor_count; i++)
        bytes += matrices_bytes(&gguf->tensors[i].matrices);
    uint8_t *blocks = model->generated = must_alloc(bytes, 1);
    for (size_t i = 0; i < gguf->tensor_count; i++) {
        struct matrices *w = &gguf->tensors[i].matrices;
        generate_blocks(w->type, w->shape[0] * w->shape[1], GENERATE_DEFAULT_RMS, i, blocks);
        outliers_clear_columns(w, blocks);
        w->blocks = blocks;
        blocks += matrices_bytes(w);
    }
}

void model_free(struct model *model)
{
    gguf_free(&model->gguf);
    for (size_t i = 0; i < model->part_count; i++) {
        free(model->parts[i].path);
        file_unmap(model->parts[i].contents);
    }
    free(model->parts);
    free(model->generated);
    *model = (struct model){0};
}

const struct gguf_tensor *model_find(const struct model *model, const char *name)
{
    char *escaped = escape(name, strlen(name));
    const struct gguf_tensor *found = NULL;
    for (size_t i = 0; i < model->gguf.tensor_count && !found; i++)
        found = strcmp(model->gguf.tensors[i].name, escaped) == 0 ? &model->gguf.tensors[i] : NULL;
    free(escaped);
    return found;
}

/* Levenshtein's. */
static size_t edit_distance(const char *a, const char *b)
{
    size_t a_length = strnlen(a, COMPARED_LENGTH);
    size_t b_length = strnlen(b, COMPARED_LENGTH);
    size_t row[COMPARED_LENGTH + 1];
    for (size_t j = 0; j <= COMPARED_LENGTH; j++)
        row[j] = j;
    for (size_t i = 0; i < a_length; i++) {
        size_t diagonal = row[0]++;
        for (size_t j = 0; j < b_length; j++) {
            size_t replaced = diagonal + (a[i] != b[j]);
            diagonal = row[j + 1];
            row[j + 1] = MIN(replaced, 1 + MIN(row[j], row[j + 1]));
        }
    }
    return row[b_length];
}

struct candidate {
    const char *name;
    size_t distance;
};

static int by_distance(const void *a, const void *b)
{
    const struct candidate *left = a;
    const struct candidate *right = b;
    if (left->distance != right->distance)
        return left->distance < right->distance ? -1 : 1;
    return strcmp(left->name, right->name);
}

char *model_nearest_names(const struct model *model, const char *name)
{
    size_t count = model->gguf.tensor_count;
    struct candidate *candidates = must_alloc(count, sizeof *candidates);
    for (size_t i = 0; i < count; i++) {
        /* Users often leave off ".weight", so a name that holds theirs comes first. */
        const char *other = model->gguf.tensors[i].name;
        candidates[i] =
            (struct candidate){other, strstr(other, name) ? 0 : edit_distance(name, other)};
    }
    qsort(candidates, count, sizeof *candidates, by_distance);
    char *names = must_format("%s", count ? candidates[0].name : "none");
    for (size_t i = 1; i < MIN(count, NEAREST_NAMES); i++) {
        char *longer = must_format("%s, %s", names, candidates[i].name);
        free(names);
        names = longer;
    }
    free(candidates);
    return names;
}
