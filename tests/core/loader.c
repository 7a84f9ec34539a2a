/* Where plugins are found, and that a bad one costs nothing but itself. */
#include "tests/support/fixture.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The problem of the plugin in that file; "" if it has none, and NULL if it is not listed. */
static const char *problem_of(const struct fixture *fixture, const char *folder, const char *file)
{
    char *path = must_format("%s/%s", folder, file);
    const struct qmat_plugin_info *plugin;
    for (size_t i = 0; (plugin = qmat_plugin_at(fixture->context, i)); i++)
        if (!strcmp(plugin->path, path))
            break;
    free(path);
    if (!plugin)
        return NULL;
    return plugin->problem ? plugin->problem : "";
}

static bool is_usable(const struct fixture *fixture, const char *folder, const char *file)
{
    const char *problem = problem_of(fixture, folder, file);
    return problem && !problem[0];
}

static void test_bad_plugins(void)
{
    static const struct {
        const char *file, *words;
    } bad[] = {
        {"not-a-library.so", "cannot be loaded"},
        {"no-entry.so", "does not export qmat_plugin_entry"},
        {"needs-newer-core.so", "needs a newer qmat"},
        {"abi-too-new.so", "built for plugin ABI 2"},
        {"abi-too-old.so", "built for plugin ABI 0"},
        {"short-struct.so", "gives its size"},
        {"no-probe.so", "lacks a name or a probe"},
        {"incomplete-runtime.so", "runtime lacks"},
        {"no-driver.so", "the fake driver is not installed"},
    };
    const char *folder = FAKES("generic", "needs-newer-core", "abi-too-new", "abi-too-old",
                               "short-struct", "no-probe", "incomplete-runtime", "no-driver");
    copy_built_file("core/qmat.pc", folder, "not-a-library.so");
    copy_built_file("core/qmat.pc", folder, "notes.txt");
    char *no_entry = must_format("%s/no-entry.so", folder);
    if (symlink("../../core/.libs/libqmat.so", no_entry))
        tap_bail_out("cannot make %s", no_entry);
    free(no_entry);

    struct fixture *fixture = fixture_open(fixture_create(folder, NULL), NULL, NULL);
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        tap_contains(problem_of(fixture, folder, bad[i].file), bad[i].words, bad[i].file);
    tap_contains(fixture->warnings, "abi-too-new.so", "a plugin that is skipped gives a warning");
    tap_ok(!problem_of(fixture, folder, "notes.txt"), "other files are passed over");

    struct matrix matrix = matrix_create(fixture->device, QMAT_TYPE_Q8_0, 8, 64);
    tap_ok(matrix_multiplies(&matrix, 2), "the good plugin among them works");
    matrix_free(&matrix);

    qmat_device *device = NULL;
    tap_fails(qmat_device_open(fixture->context,
                               QMAT_PARAMS(qmat_device_params, .plugin = "no-driver"), &device),
              QMAT_UNSUPPORTED, "not installed", "asking for a bad plugin gives its problem");
    fixture_free(fixture);
}

static void test_clashes(void)
{
    const char *first = FAKES("generic"), *second = FAKES("generic");
    char *path = must_format("%s:%s", first, second);
    struct fixture *fixture = fixture_create(path, NULL);
    tap_ok(is_usable(fixture, first, "generic.so"),
           "of two of one name, the first folder's is used");
    tap_contains(problem_of(fixture, second, "generic.so"), first,
                 "and the other's problem names it");
    fixture_free(fixture);
    free(path);

    copy_built_file("plugins/cpu/.libs/cpu.so", first, "cpu.so");
    fixture = fixture_create(first, NULL);
    tap_contains(problem_of(fixture, first, "generic.so"), "second runtime named cpu",
                 "two runtimes of one name are not mixed");
    fixture_free(fixture);
}

static void test_search_path(void)
{
    const char *given = FAKES("generic"), *variable = FAKES("vendor-a");
    setenv("QMAT_PLUGIN_PATH", variable, true);
    struct fixture *fixture = fixture_create(NULL, NULL);
    tap_ok(is_usable(fixture, variable, "vendor-a.so"), "QMAT_PLUGIN_PATH is read");
    fixture_free(fixture);

    char *path = must_format("%s/missing:%s", given, given);
    fixture = fixture_create(path, NULL);
    tap_ok(is_usable(fixture, given, "generic.so") && !qmat_plugin_at(fixture->context, 1),
           "a path from the host takes its place");
    tap_contains(fixture->warnings, "missing", "a folder that is missing gives a warning");
    fixture_free(fixture);
    free(path);

    if (chdir(given))
        tap_bail_out("cannot enter %s", given);
    fixture = fixture_create(":.::", NULL);
    tap_ok(!qmat_plugin_at(fixture->context, 0), "the current folder is never searched");
    qmat_device *device = NULL;
    tap_fails(qmat_device_open(fixture->context, NULL, &device), QMAT_UNSUPPORTED, "no ",
              "without plugins there is no device");
    fixture_free(fixture);
}

int main(void)
{
    test_bad_plugins();
    test_clashes();
    test_search_path();
    return tap_done();
}
