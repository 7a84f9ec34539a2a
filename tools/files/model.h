/* A model's tensors as the harness takes them: from a GGUF file, or generated. */
#ifndef QMAT_TOOLS_MODEL_H
#define QMAT_TOOLS_MODEL_H

#include "tools/harness/matrices.h"

#include <qmat_gguf.h>

#define MODEL_GENERATED_LAYERS 4

struct model_tensor {
    char *name; /* escaped */
    uint32_t dims;
    const char *type_name;                 /* NULL if the type is unknown */
    struct matrices matrices;              /* of the first four dimensions */
    const struct qmat_gguf_tensor *stored; /* NULL if it is generated */
};

struct model {
    qmat_gguf *file; /* or NULL */
    struct model_tensor *tensors;
    size_t tensor_count;
    uint64_t experts_used; /* 0 if the metadata is silent */
    void *generated;       /* the blocks, if there is no file */
};

/* `path` may be any part. Complains if it fails. Call model_free() either way. */
bool model_open(const char *path, struct model *model);

/* Random weights with the shapes and types of a Llama in Q4_K_M. `width` is a multiple of 1024. */
void model_generate(uint64_t width, struct model *model);

void model_free(struct model *model);

/* NULL if there is none. `name` may be escaped or not. */
const struct model_tensor *model_find(const struct model *model, const char *name);

/* For each token, of these. */
uint64_t model_experts_used(const struct model *model, const struct matrices *experts);

/* The last three are matrices, and the last two are multiplied for each token. */
enum role {
    NOT_A_MATRIX,
    TOO_MANY_DIMS,
    NOT_A_WEIGHT_TYPE,
    UNKNOWN_TYPE,
    LOOKED_UP,
    DENSE,
    EXPERTS
};

/* `pattern` is the shell's. */
bool tensor_is_named(const struct model_tensor *tensor, const char *pattern);

/* By llama.cpp's names. A model with no output matrix multiplies by its token embeddings. */
enum role tensor_role(const struct model_tensor *tensor, bool has_output);

struct matrices tensor_as_multiplied(const struct model_tensor *tensor, enum role role);

#endif
