/* The rows of qmat run and qmat bench, for programs to read. Each ends with its device and driver,
 * and qmat's version. CSV is written row by row, and JSON at the end. */
#ifndef QMAT_TOOLS_TABLE_H
#define QMAT_TOOLS_TABLE_H

#include "json.h"
#include "options.h"

#define TABLE_MAX_COLUMNS 24

enum table_format {
    TABLE_TEXT, /* the command prints its own */
    TABLE_CSV,
    TABLE_JSON,
};

struct table_column {
    const char *name;
    bool is_number; /* in JSON; null if its cell is empty or not finite */
};

struct table {
    enum table_format format;
    const struct table_column *columns;
    size_t count;
    uint32_t not_in_csv; /* a bit for each column */
    cJSON *report;       /* from table_start() to table_finish(), for JSON */
};

/* From --csv and --json. Exits on wrong usage. */
enum table_format table_format(const struct arguments *arguments);

/* These two do nothing for text. */
void table_start(struct table *table);
void table_finish(struct table *table);

void table_add(const struct table *table, const char *const *cells,
               const struct qmat_device_info *device);

#endif
