/* A model's tensors: from a GGUF file, from all the parts of a split one, or generated. */
#ifndef QMAT_TOOLS_MODEL_H
#define QMAT_TOOLS_MODEL_H

#include "gguf.h"

#define MODEL_MAX_PARTS 4096

struct model_part {
    char *path;
    struct bytes contents;
};

struct model {
    struct gguf gguf; /* with the tensors of every part, in the files' order */
    struct model_part *parts;
    size_t part_count;
    void *generated; /* the blocks, if there is no file */
};

/* `path` may be any part. Complains if it fails. Call model_free() either way. */
bool model_open(const char *path, struct model *model);

/* Random weights with the shapes and types of a Llama in Q4_K_M. `width` is a multiple of 1024. */
void model_generate(uint64_t width, unsigned layers, struct model *model);

void model_free(struct model *model);

/* NULL if there is none. `name` may be escaped or not. */
const struct gguf_tensor *model_find(const struct model *model, const char *name);

/* The few names that are most like `name`, for the caller to free(). */
char *model_nearest_names(const struct model *model, const char *name);

#endif
