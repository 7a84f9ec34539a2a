#include "table.h"

#include "text.h"
#include "tools/harness/util.h"

#include <stdlib.h>

static const char *const origin_names[] = {"device", "device_name", "driver", "version"};

enum table_format table_format(const struct arguments *arguments)
{
    if (arguments->value[OPTION_CSV] && arguments->value[OPTION_JSON])
        usage_error("--csv does not go with --json");
    if (arguments->value[OPTION_CSV])
        return TABLE_CSV;
    return arguments->value[OPTION_JSON] ? TABLE_JSON : TABLE_TEXT;
}

static void put_csv(const struct table *table, const char *const *cells, const char *const *origin)
{
    const char *shown[TABLE_MAX_COLUMNS + COUNT_OF(origin_names)];
    size_t count = 0;
    for (size_t i = 0; i < table->count; i++) {
        if (!(table->not_in_csv >> i & 1))
            shown[count++] = cells[i];
    }
    for (size_t i = 0; i < COUNT_OF(origin_names); i++)
        shown[count++] = origin[i];
    say_csv(shown, count);
}

static void put_json(const struct table *table, const char *const *cells, const char *const *origin)
{
    cJSON *row = json_append_object(cJSON_GetObjectItem(table->report, "rows"));
    for (size_t i = 0; i < table->count; i++) {
        const struct table_column *column = &table->columns[i];
        if (column->is_number && *cells[i])
            cJSON_AddNumberToObject(row, column->name, strtod(cells[i], NULL));
        else
            json_add_text(row, column->name, column->is_number ? NULL : cells[i]);
    }
    for (size_t i = 0; i < COUNT_OF(origin_names); i++)
        json_add_text(row, origin_names[i], origin[i]);
}

void table_start(struct table *table)
{
    if (table->format == TABLE_JSON) {
        table->report = json_create_report();
        cJSON_AddArrayToObject(table->report, "rows");
    } else if (table->format == TABLE_CSV) {
        const char *names[TABLE_MAX_COLUMNS];
        for (size_t i = 0; i < table->count; i++)
            names[i] = table->columns[i].name;
        put_csv(table, names, origin_names);
    }
}

void table_add(const struct table *table, const char *const *cells,
               const struct qmat_device_info *device)
{
    const char *const origin[] = {device->id, device->name, device->driver, qmat_version()};
    (table->format == TABLE_CSV ? put_csv : put_json)(table, cells, origin);
}

void table_finish(struct table *table)
{
    if (table->report)
        json_print(table->report);
    cJSON_Delete(table->report);
    table->report = NULL;
}
