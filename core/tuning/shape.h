/* The ops that can be tuned, and the shapes that an entry is for: "m=4096,k=1024-2048". */
#ifndef QMAT_TUNING_SHAPE_H
#define QMAT_TUNING_SHAPE_H

#include <qmat.h>

#define MAX_LENGTHS 6
#define SHAPE_TEXT_BYTES (MAX_LENGTHS * sizeof ",kv_heads=4294967295-4294967295")

struct tunable_op {
    const char *name;
    enum qmat_op_kind kind;           /* 0 if a qmat_tuned cannot name it */
    const char *lengths[MAX_LENGTHS]; /* their names */
};

enum tunable_op_index {
    TUNABLE_MUL_MAT,
    TUNABLE_MUL_MAT_ID,
    TUNABLE_MUL_MAT_PLAIN,
    TUNABLE_FUSED,
    TUNABLE_ATTENTION,
    TUNABLE_OPS,
};

/* From 1 to UINT32_MAX means any length, and so do all of them in an entry without a shape. */
struct range {
    uint32_t least, most;
};

struct shape {
    struct range lengths[MAX_LENGTHS];
};

#pragma GCC visibility push(hidden)

extern const struct tunable_op qmat_tunable_ops[TUNABLE_OPS];

/* Both give NULL if there is none. */
const struct tunable_op *qmat_tunable_op_named(const char *name);
const struct tunable_op *qmat_tunable_op_of(enum qmat_op_kind kind);

/* Takes "8", "2-4" or "129-" off the front of `text`, with any blanks around the dash. One of
 * `enders`, or the end of the text, must follow. */
bool qmat_take_range(const char **text, const char *enders, struct range *range);

/* Writes the same form, as snprintf() would. */
int qmat_print_range(char *text, size_t bytes, struct range range);

/* `text` may be NULL, for all shapes. */
enum qmat_status qmat_shape_parse(const struct tunable_op *op, const char *text,
                                  struct shape *shape);

/* With no blanks. It is empty for all shapes. */
void qmat_shape_print(const struct tunable_op *op, const struct shape *shape,
                      char text[SHAPE_TEXT_BYTES]);

bool qmat_shape_is_any(const struct shape *shape);
bool qmat_shape_has(const struct shape *shape, const uint64_t lengths[MAX_LENGTHS]);

#pragma GCC visibility pop

#endif
