/* Names in capitals, in a host whose locale is Turkish: there, "I" is not the capital of "i". */
#include "tests/support/fixture.h"

#include <ctype.h>
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define TURKISH "tr_TR.ISO-8859-9"

static bool enter_turkish_locale(void)
{
    const char *folder = new_folder();
    char *command = must_format("localedef -i tr_TR -f ISO-8859-9 '%s/" TURKISH "'", folder);
    const bool made = system(command) == 0;
    free(command);
    setenv("LOCPATH", folder, true);
    return made && setlocale(LC_ALL, TURKISH);
}

static bool opens(qmat_context *context, const char *name, const char *plugin)
{
    qmat_device *device;
    const enum qmat_status status = qmat_device_open(
        context, QMAT_PARAMS(qmat_device_params, .device = name, .plugin = plugin), &device);
    qmat_device_close(device);
    return status == QMAT_OK;
}

static void test_devices(qmat_context *context)
{
    static const char *const names[] = {"INTEL", " intel IRIS ", "CLOCKED", "Clocked : 0\r", " "};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        tap_ok(opens(context, names[i], NULL), "device name %zu is found", i);
    tap_ok(!opens(context, "CLOCKED : 1", NULL) && !opens(context, "Iris Intel", NULL),
           "others are not");
    tap_ok(opens(context, NULL, " CLOCKED "), "so is a plugin");
}

static void test_settings(qmat_device *device)
{
    MUST(qmat_device_set(device, " CLOCKED.TILE = 16 , clocked.PRIVATE= 1 clocked.own =8"));
    tap_ok(qmat_setting_get(device, "clocked.tile", 0) == 16 &&
               qmat_setting_get(device, "clocked.private", 0) == 1 &&
               qmat_setting_get(device, "clocked.own", 0) == 8,
           "settings reach the plugin");
    tap_fails(qmat_device_set(device, "clocked.tile = clocked.own = 8"), QMAT_INVALID,
              "name=number", "a missing value is still refused");
}

static void test_tuning_file(qmat_context *context, const char *path)
{
    FILE *file = fopen(path, "w");
    if (!file)
        tap_bail_out("cannot write %s", path);
    fputs("QMAT-TUNING 1\nDEVICE INTEL IRIS\nDRIVER 1.0\n"
          "TUNED CLOCKED MUL_MAT_ID IQ4_NL FAST 2 - 4 CLOCKED.TILE = 16\nEND\n",
          file);
    fclose(file);
    qmat_device *device;
    MUST(qmat_device_open(context, NULL, &device));
    const struct qmat_tuned *tuned = qmat_tuned_at(device, 0);
    tap_ok(tuned && strcmp(tuned->plugin, "clocked") == 0 && tuned->op == QMAT_OP_MUL_MAT_ID &&
               tuned->type == QMAT_TYPE_IQ4_NL && tuned->precision == QMAT_PRECISION_FAST &&
               tuned->least_n == 2 && tuned->most_n == 4,
           "a tuning entry is read");
    qmat_device_close(device);
}

int main(void)
{
    if (enter_turkish_locale())
        tap_ok(tolower('I') != 'i', "the locale is Turkish");
    else
        tap_ok(true, "the locale is Turkish # SKIP localedef needs the package locales");
    setenv("CLOCKED_NAME", "Intel Iris", true);
    qmat_context *context;
    qmat_device *device;
    MUST(qmat_context_create(QMAT_PARAMS(qmat_context_params, .cache_dir = "",
                                         .plugin_path = BUILD_DIR "/tests/tuning/.libs",
                                         .tuning_dir = new_folder()),
                             &context));
    MUST(qmat_device_open(context, NULL, &device));
    test_devices(context);
    test_settings(device);
    test_tuning_file(context, qmat_device_get_tuning(device)->path);
    qmat_device_close(device);
    qmat_context_destroy(context);
    return tap_done();
}
