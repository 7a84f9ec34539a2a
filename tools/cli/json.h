/* JSON reports. Running out of memory ends the program, so no call to cJSON needs a check. */
#ifndef QMAT_TOOLS_JSON_H
#define QMAT_TOOLS_JSON_H

#include <cJSON.h>

/* An object with qmat's version, for the caller to cJSON_Delete(). */
cJSON *json_create_report(void);

/* Escaped, as all output is. NULL gives null. */
void json_add_text(cJSON *object, const char *key, const char *text);

cJSON *json_append_object(cJSON *array);

void json_print(const cJSON *report);

#endif
