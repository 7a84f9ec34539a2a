#include "json.h"

#include "text.h"
#include "tools/harness/util.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void *allocate(size_t bytes)
{
    return must_alloc(bytes, 1);
}

cJSON *json_create_report(void)
{
    cJSON_InitHooks(&(cJSON_Hooks){allocate, free});
    cJSON *report = cJSON_CreateObject();
    json_add_text(report, "version", qmat_version());
    return report;
}

void json_add_text(cJSON *object, const char *key, const char *text)
{
    char *escaped = text ? escape(text, strlen(text)) : NULL;
    cJSON_AddItemToObject(object, key, text ? cJSON_CreateString(escaped) : cJSON_CreateNull());
    free(escaped);
}

cJSON *json_append_object(cJSON *array)
{
    cJSON *object = cJSON_CreateObject();
    cJSON_AddItemToArray(array, object);
    return object;
}

void json_print(const cJSON *report)
{
    char *text = cJSON_Print(report);
    progress("%s", "");
    puts(text);
    cJSON_free(text);
}
