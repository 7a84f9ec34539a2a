/* Parses one GGUF file, version 2 or 3, that is in memory. model.h joins the parts of a model. */
#ifndef QMAT_TOOLS_GGUF_H
#define QMAT_TOOLS_GGUF_H

#include "file.h"
#include "tools/harness/matrices.h"

/* Limits. The largest models have a few thousand tensors and a vocabulary of a million. */
#define GGUF_MAX_TENSORS (1 << 18)
#define GGUF_MAX_KEYS (1 << 16)
#define GGUF_MAX_HEADER (1 << 28) /* bytes before the data; this bounds the time to read it */
#define GGUF_MAX_NAME 1024        /* bytes, of a tensor */
#define GGUF_MAX_DIMS 8
#define GGUF_MAX_KEY 65535        /* bytes */
#define GGUF_MAX_STRING (1 << 27) /* bytes */
#define GGUF_MAX_ARRAY (1 << 26)  /* elements */
#define GGUF_MAX_NESTING 8        /* arrays within arrays */

struct gguf_tensor {
    char *name; /* escaped */
    uint32_t dims;
    /* The type may be any number. `blocks` is NULL if its size is not known. The last length is
     * the product of all from the fourth on. */
    struct matrices matrices;
};

struct gguf {
    struct gguf_tensor *tensors;
    size_t tensor_count;
    /* From the metadata; 0 where it is silent. */
    uint64_t experts_used, parts, tensors_in_all_parts;
};

/* The tensors point into `contents`. Call gguf_free() even after a failure. */
enum qmat_status gguf_parse(struct bytes contents, struct gguf *gguf);

void gguf_free(struct gguf *gguf);

/* Of any type that GGUF has, not only weight types. NULL for another number. */
const char *gguf_type_name(enum qmat_type type);

/* Fails, with what is known of a type that has no name. */
enum qmat_status gguf_refuse_type(const struct gguf_tensor *tensor);

#endif
