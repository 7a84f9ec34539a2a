/* The text of a tuning file, which docs/settings.md describes. */
#ifndef QMAT_TUNING_TEXT_H
#define QMAT_TUNING_TEXT_H

#include <qmat.h>

/* Raised only for a change that an older reader would misread. Every older version stays readable.
 */
#define TUNING_VERSION 1
#define TUNING_MAX_BYTES (4 << 20)

struct tuning_entry {
    struct qmat_tuned tuned;
    /* The first field that this release cannot tune, if any. `tuned.op` is then 0. */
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
enum qmat_status qmat_tuning_amend(struct tuning_text *parsed, const struct qmat_tuned *tuned);

#pragma GCC visibility pop

#endif
