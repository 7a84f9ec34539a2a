/* The text of a tuning file, which docs/settings.md describes. */
#ifndef QMAT_TUNING_TEXT_H
#define QMAT_TUNING_TEXT_H

#include "shape.h"

/* Raised only for a change that an older reader would misread. Every older version stays readable.
 * A shape is written as part of the op's word, so to a reader without shapes it is an op that it
 * does not know: it skips that entry, keeps the line, and uses the rest of the file. */
#define TUNING_VERSION 1
#define TUNING_MAX_BYTES (4 << 20)

struct tuning_entry {
    struct qmat_tuning_entry tuned;
    struct qmat_tuned as_tuned;  /* for qmat_tuned_at(); its op is 0 if that leaves it out */
    const struct tunable_op *op; /* NULL if a field is unknown, or the shape cannot be read */
    struct shape shape;
    /* The first field that this release cannot tune, if any. */
    struct unknown_field {
        const char *kind, *word;
    } unknown;
    size_t line;
    size_t begin, end; /* of that line in the text */
};

struct tuning_text {
    char *text;
    char *words; /* a copy, cut into the strings that the members below point at */
    const char *device, *driver;
    struct tuning_entry *entries;
    size_t entry_count;
    size_t last_line_at;
};

#pragma GCC visibility push(hidden)

/* Damage is QMAT_INVALID, and a newer version QMAT_UNSUPPORTED. Free `parsed` in any case. */
enum qmat_status qmat_tuning_parse(const char *text, size_t bytes, struct tuning_text *parsed);
void qmat_tuning_text_free(struct tuning_text *parsed);

/* A text without entries. Free `parsed` in any case. */
enum qmat_status qmat_tuning_start(const struct qmat_device_info *device,
                                   struct tuning_text *parsed);

/* Puts `tuned` in the place of any entry for the same ops. All other lines stay as they are. */
enum qmat_status qmat_tuning_amend(struct tuning_text *parsed,
                                   const struct qmat_tuning_entry *tuned);

#pragma GCC visibility pop

#endif
