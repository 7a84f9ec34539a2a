/* libqmat-gguf: reads GGUF files, and loads their tensors onto a device. libqmat does not need it.
 *
 * Errors, structs and threads are as in qmat.h. An open file never changes, so any thread may read
 * it. It owns every string and tensor that it gives out. Names and strings, in messages too, are
 * bytes from the file: escape them before they reach a terminal. A zero byte in a name or a key is
 * given as the four characters \x00.
 */
#ifndef QMAT_GGUF_H
#define QMAT_GGUF_H

#include <qmat.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct qmat_gguf qmat_gguf;
typedef struct qmat_model qmat_model;

/* Limits. The largest models have a few thousand tensors and a vocabulary of a million. */
#define QMAT_GGUF_MAX_PARTS 4096
#define QMAT_GGUF_MAX_TENSORS (1 << 18) /* in all parts */
#define QMAT_GGUF_MAX_DIMS 8
#define QMAT_GGUF_MAX_NAME 1024 /* bytes, of a tensor */
#define QMAT_GGUF_MAX_KEYS (1 << 16)
#define QMAT_GGUF_MAX_KEY 65535        /* bytes */
#define QMAT_GGUF_MAX_STRING (1 << 27) /* bytes */
#define QMAT_GGUF_MAX_ARRAY (1 << 26)  /* elements */
#define QMAT_GGUF_MAX_NESTING 8        /* arrays within arrays */
#define QMAT_GGUF_MAX_HEADER (1 << 28) /* bytes before the data; bounds the time to read them */

/* Maps a little-endian file of version 2 or 3, or all parts of the split model that it belongs to.
 * Checks the whole header, and that every tensor lies in the file and ends where the next begins.
 * The files must not be truncated while they are open. The caller owns the result. Any thread. */
QMAT_API enum qmat_status qmat_gguf_open(const char *path, qmat_gguf **file);

/* The same for one file's bytes, at any alignment. They outlive the result. Any thread. */
QMAT_API enum qmat_status qmat_gguf_open_memory(const void *data, size_t bytes, qmat_gguf **file);

/* One thread. */
QMAT_API void qmat_gguf_close(qmat_gguf *file);

/* The path of the part at `index`, or NULL past the last. */
QMAT_API const char *qmat_gguf_path_at(const qmat_gguf *file, size_t index);

/* Metadata. That of a split model is its first part's. */

/* The numbers are GGUF's. */
enum qmat_gguf_kind {
    QMAT_GGUF_U8 = 0,
    QMAT_GGUF_I8 = 1,
    QMAT_GGUF_U16 = 2,
    QMAT_GGUF_I16 = 3,
    QMAT_GGUF_U32 = 4,
    QMAT_GGUF_I32 = 5,
    QMAT_GGUF_F32 = 6,
    QMAT_GGUF_BOOL = 7,
    QMAT_GGUF_STRING = 8,
    QMAT_GGUF_ARRAY = 9,
    QMAT_GGUF_U64 = 10,
    QMAT_GGUF_I64 = 11,
    QMAT_GGUF_F64 = 12,
};

/* The library fills it in. Its size is fixed for good. */
struct qmat_gguf_value {
    enum qmat_gguf_kind kind;
    enum qmat_gguf_kind element_kind; /* of an array */
    int64_t integer;                  /* of an integer or a bool; cast a u64 back to uint64_t */
    double real;                      /* of any number */
    uint64_t count;                   /* a string's bytes, or an array's elements */
    const char *data;                 /* those, as the file has them: unaligned, and with no NUL */
};

/* The key at `index`, in the file's order, or NULL past the last. */
QMAT_API const char *qmat_gguf_key_at(const qmat_gguf *file, size_t index);

/* QMAT_INVALID if the key is absent. */
QMAT_API enum qmat_status qmat_gguf_get(const qmat_gguf *file, const char *key,
                                        struct qmat_gguf_value *value);

/* Also if its value is of another kind; an integer counts as a real. The result is then left alone,
 * and so may hold a default. */
QMAT_API enum qmat_status qmat_gguf_get_integer(const qmat_gguf *file, const char *key,
                                                int64_t *integer);
QMAT_API enum qmat_status qmat_gguf_get_real(const qmat_gguf *file, const char *key, double *real);

/* Takes the first element off an array of this file. False if there is none. */
QMAT_API bool qmat_gguf_next(const qmat_gguf *file, struct qmat_gguf_value *array,
                             struct qmat_gguf_value *element);

/* Tensors */

struct qmat_gguf_tensor {
    size_t size;
    const char *name;
    enum qmat_type type; /* may be any number */
    uint32_t dims;
    uint64_t shape[QMAT_GGUF_MAX_DIMS]; /* as in qmat.h, with 1 beyond `dims` */
    /* Both are NULL if the type is unknown. GGUF has types that are not for weights, such as i8. */
    const char *type_name;
    const void *data;
    uint64_t bytes;
};

/* The tensor at `index`, in the files' order, or NULL past the last. */
QMAT_API const struct qmat_gguf_tensor *qmat_gguf_tensor_at(const qmat_gguf *file, size_t index);

/* NULL if there is none, and qmat_last_error() then gives the nearest names. */
QMAT_API const struct qmat_gguf_tensor *qmat_gguf_find(const qmat_gguf *file, const char *name);

/* Reads the scales of every block, or every value of a float type. QMAT_INVALID, with the row and
 * the expert, if one is NaN, infinite or over 1e28: no product with it could be right.
 * QMAT_UNSUPPORTED if the type is unknown, or one that llama.cpp has removed. */
QMAT_API enum qmat_status qmat_gguf_verify(const struct qmat_gguf_tensor *tensor);

/* Loading. A model is a file's tensors on a device. */

/* Values are single bits, so that they can be joined into a set. */
enum qmat_placement {
    QMAT_PLACE_WEIGHTS = 1, /* packed, for products */
    QMAT_PLACE_TENSOR = 2,  /* as it is, in a buffer, for nodes */
};

struct qmat_model_params {
    size_t size;
    /* Gives a tensor's set of qmat_placement; 0 leaves it out. NULL takes `usual`: weights for two
     * to four dimensions of a weight type, but for "*.bias"; nothing for an empty tensor; and else
     * a tensor. */
    uint32_t (*place)(void *data, const struct qmat_gguf_tensor *tensor, uint32_t usual);
    /* Counts the bytes uploaded, from 0 to `total`. False cancels, with QMAT_FAILED. May be NULL.
     */
    bool (*progress)(void *data, uint64_t done, uint64_t total);
    void *data; /* for both, which are called on the caller's thread */
    enum qmat_precision strictest;
    bool verify; /* qmat_gguf_verify() on all weights, each just before its upload */
};

/* Allocates everything before it uploads anything, so that a model that does not fit fails at once.
 * `params` may be NULL. The caller owns the model, which needs the device and no longer the file.
 * Any thread. */
QMAT_API enum qmat_status qmat_model_load(qmat_device *device, const qmat_gguf *file,
                                          const struct qmat_model_params *params,
                                          qmat_model **model);

/* One thread. */
QMAT_API void qmat_model_destroy(qmat_model *model);

/* NULL, with the reason in qmat_last_error(), unless that tensor was placed so. The model owns the
 * result. Any thread. */
QMAT_API const qmat_weights *qmat_model_get_weights(const qmat_model *model, const char *name);
QMAT_API const struct qmat_tensor *qmat_model_get_tensor(const qmat_model *model, const char *name);

#ifdef __cplusplus
}
#endif

#endif
