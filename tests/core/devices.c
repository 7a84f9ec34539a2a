/* Choosing a device, and its settings. */
#include "tests/support/fixture.h"

#include <stdlib.h>
#include <string.h>

static qmat_context *context;

static enum qmat_status try_open(const char *wanted, const char *plugin, const char *settings)
{
    qmat_device *device = NULL;
    enum qmat_status status = qmat_device_open(
        context,
        QMAT_PARAMS(qmat_device_params, .device = wanted, .plugin = plugin, .settings = settings),
        &device);
    qmat_device_close(device);
    return status;
}

static void test_choice(void)
{
    const struct qmat_device_info *info = qmat_device_at(context, 0);
    tap_ok(info && !strcmp(info->id, "cpu:0") && info->kind == QMAT_DEVICE_CPU &&
               info->memory_bytes > 0 && !qmat_device_at(context, 1),
           "the cpu runtime has one device");
    tap_ok(!try_open(NULL, NULL, NULL), "it is the default");
    tap_ok(!try_open("cpu", NULL, NULL), "it is found by its runtime");
    tap_ok(info && !try_open(info->name + 1, NULL, NULL), "and by part of its name");
    tap_fails(try_open("cpu:7", NULL, NULL), QMAT_UNSUPPORTED, "found cpu:0",
              "an unknown device is answered with those that there are");
    tap_fails(try_open(NULL, "cuda", NULL), QMAT_UNSUPPORTED, "found cpu",
              "an unknown plugin likewise");
}

static void test_variables(void)
{
    setenv("QMAT_DEVICE", "no-such-device", true);
    tap_fails(try_open(NULL, NULL, NULL), QMAT_UNSUPPORTED, "no-such-device",
              "QMAT_DEVICE is read");
    setenv("QMAT_PLUGIN", "no-such-plugin", true);
    tap_fails(try_open("cpu", NULL, NULL), QMAT_UNSUPPORTED, "no-such-plugin",
              "QMAT_PLUGIN is read");
    setenv("QMAT_SETTINGS", "no-such-setting=1", true);
    tap_fails(try_open("cpu", "", NULL), QMAT_INVALID, "no-such-setting", "QMAT_SETTINGS is read");
    tap_ok(!try_open("cpu", "", ""), "the host's own values come before the variables");
    unsetenv("QMAT_DEVICE");
    unsetenv("QMAT_PLUGIN");
    unsetenv("QMAT_SETTINGS");
}

static void test_settings(qmat_device *device)
{
    const struct qmat_setting *setting = NULL;
    size_t declared = 0;
    for (size_t i = 0; (setting = qmat_setting_at(context, i)); i++)
        declared += strcmp(setting->name, "cpu.threads") == 0;
    tap_ok(declared == 1, "the cpu runtime declares its setting");
    tap_ok(qmat_setting_get(device, "cpu.threads", -1) == 3, "the last value given holds");
    tap_ok(qmat_setting_get(device, "cpu.thread", -1) == -1, "names are matched whole");

    static const char *const malformed[] = {"cpu.threads", "cpu.threads=", "cpu.threads=2x",
                                            "cpu.threads=99999999999999999999"};
    for (size_t i = 0; i < COUNT_OF(malformed); i++)
        tap_fails(try_open(NULL, NULL, malformed[i]), QMAT_INVALID, "name=number", malformed[i]);
    tap_fails(try_open(NULL, NULL, "cpu.threads=0"), QMAT_INVALID, "from 1 to",
              "a value out of range");
    tap_fails(try_open(NULL, NULL, "cpu.threads=1,cpu=2"), QMAT_INVALID, "named \"cpu\"",
              "an unknown name");
    tap_fails(qmat_device_set(device, "cpu.threads=1"), QMAT_INVALID, "opened",
              "a setting that is read at opening cannot be changed later");
    tap_ok(qmat_setting_get(device, "cpu.threads", -1) == 3, "and it keeps its value");
}

int main(void)
{
    struct fixture *fixture = fixture_cpu("cpu.threads=1, cpu.threads=3");
    context = fixture->context;
    test_choice();
    test_variables();
    test_settings(fixture->device);
    fixture_free(fixture);
    return tap_done();
}
