/* What a tuner gets from the library, on the plugin in clocked.c. */
#include "tests/support/fixture.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>

#define WRITERS 4
#define SAVES 40

#define TUNED(...)                                                                              \
    QMAT_PARAMS(qmat_tuned, .plugin = "clocked", .op = QMAT_OP_MUL_MAT, .type = QMAT_TYPE_Q4_0, \
                __VA_ARGS__)

static qmat_device *open_device(qmat_context *context)
{
    qmat_device *device;
    MUST(qmat_device_open(context, NULL, &device));
    return device;
}

static qmat_context *create_context(const char *tuning_dir)
{
    qmat_context *context;
    MUST(qmat_context_create(QMAT_PARAMS(qmat_context_params, .cache_dir = "",
                                         .plugin_path = BUILD_DIR "/tests/tuning/.libs",
                                         .tuning_dir = tuning_dir),
                             &context));
    return context;
}

static size_t count_entries(const qmat_device *device)
{
    size_t count = 0;
    while (qmat_tuned_at(device, count))
        count++;
    return count;
}

static void test_refusals(qmat_device *device)
{
    const struct qmat_tuned good =
        *TUNED(.least_n = 1, .most_n = 1, .settings = "clocked.kernel=1");
    struct qmat_tuned bad;
#define REFUSED(member, value, words) \
    bad = good;                       \
    bad.member = (value);             \
    tap_fails(qmat_device_tune(device, &bad), QMAT_INVALID, words, #member " = " #value)
    REFUSED(size, 8, "gives its size");
    REFUSED(plugin, NULL, "NULL");
    REFUSED(plugin, "absent", "no plugin named");
    REFUSED(op, QMAT_OP_MUL_MAT | QMAT_OP_MUL_MAT_ID, "one qmat_op_kind");
    REFUSED(type, QMAT_TYPE_I32, "not a weight type");
    REFUSED(precision, QMAT_PRECISION_EXACT, "only precisions fast and default");
    REFUSED(least_n, 0, "least_n");
    REFUSED(least_n, 2, "least_n");
    REFUSED(settings, NULL, "NULL");
    REFUSED(settings, "clocked.kernel", "name=number");
    REFUSED(settings, "clocked.kernel=65", "must be from 0 to 64");
    REFUSED(settings, "cpu.threads=1", "when a device is opened");
    tap_ok(count_entries(device) == 0, "none of them left an entry");
    tap_fails(qmat_device_tune(NULL, &good), QMAT_INVALID, "NULL", "no device to tune");
    tap_fails(qmat_device_watch(NULL, NULL, NULL), QMAT_INVALID, "NULL", "no device to watch");
    tap_ok(!qmat_device_get_tuning(NULL) && !qmat_tuned_at(NULL, 0), "no device has no tuning");
}

static void test_entries(qmat_context *context, qmat_device *device)
{
    MUST(
        qmat_device_tune(device, TUNED(.least_n = 2, .most_n = 9, .settings = "clocked.kernel=0")));
    MUST(qmat_device_tune(device, TUNED(.least_n = 2, .most_n = 9, .settings = "clocked.kernel=1",
                                        .note = "two\nend")));
    qmat_device *later = open_device(context);
    const struct qmat_tuned *tuned = qmat_tuned_at(later, 0);
    tap_ok(count_entries(later) == 1 && tuned->least_n == 2 && tuned->most_n == 9 &&
               strcmp(tuned->settings, "clocked.kernel=1") == 0,
           "an entry replaces the one for the same ops");
    tap_contains(tuned->note, "two end", "a note stays on its line");

    struct qmat_tuned removal = *tuned;
    removal.settings = "";
    MUST(qmat_device_tune(later, &removal));
    tap_ok(count_entries(later) == 0, "empty settings remove it, given the device's own strings");
    qmat_device_close(later);
}

static void keep_op(void *text, const struct qmat_tuning_entry *op)
{
    sprintf(strchr(text, '\0'), "%s %s(%s) %u-%u [%s]", op->plugin, op->op, op->shape, op->least_n,
            op->most_n, op->settings);
}

static void test_shapes(qmat_device *device)
{
    float x[3 * 512] = {0};
    float y[3 * 64];
    char seen[512] = "";
    struct qmat_tuning_entry entry = *QMAT_PARAMS(
        qmat_tuning_entry, .plugin = "clocked", .op = "mul_mat", .shape = " K = 512, m=64",
        .type = QMAT_TYPE_Q4_0, .least_n = 3, .most_n = 4, .settings = "clocked.unroll=4");
    MUST(qmat_device_save_tuning(device, &entry));
    tap_contains(qmat_tuning_entry_at(device, 0)->shape, "m=64,k=512", "a shape is saved neatly");
    tap_ok(count_entries(device) == 0, "a tuner that knows no shapes is not shown that entry");

    const struct matrix matrix = matrix_create(device, QMAT_TYPE_Q4_0, 64, 512);
    MUST(qmat_device_watch_ops(device, keep_op, seen));
    MUST(qmat_multiply(matrix.weights, x, 3, QMAT_PRECISION_DEFAULT, y));
    MUST(qmat_device_watch_ops(device, NULL, NULL));
    tap_ok(strcmp(seen, "clocked mul_mat(m=64,k=512,batch=1) 3-4 [clocked.unroll=4]") == 0,
           "a watcher of ops gets that op alone, with the settings in force: %s", seen);
    matrix_free(&matrix);

    entry.shape = "rows=64";
    tap_fails(qmat_device_save_tuning(device, &entry), QMAT_INVALID, "no length named",
              "a bad shape");
    entry.op = "rope";
    tap_fails(qmat_device_save_tuning(device, &entry), QMAT_INVALID, "no op named", "a bad op");
    entry = *qmat_tuning_entry_at(device, 0);
    entry.settings = "";
    MUST(qmat_device_save_tuning(device, &entry));
    tap_ok(!qmat_tuning_entry_at(device, 0), "empty settings remove an entry with a shape");
}

static void list_setting(void *text, const struct qmat_setting *setting, int64_t value)
{
    sprintf(strchr(text, '\0'), "%s=%d ", strchr(setting->name, '.') + 1, (int) value);
}

static void test_watching(qmat_device *device)
{
    float x[512] = {0};
    float y[64];
    char seen[512] = "";
    const struct matrix matrix = matrix_create(device, QMAT_TYPE_Q4_0, 64, 512);
    MUST(
        qmat_device_tune(device, TUNED(.least_n = 1, .most_n = 1, .settings = "clocked.broken=1")));
    tap_fails(qmat_multiply(matrix.weights, x, 1, QMAT_PRECISION_DEFAULT, y), QMAT_FAILED,
              "gave up", "an entry counts at once");

    MUST(qmat_device_set(device, "clocked.unroll=2"));
    MUST(qmat_device_watch(device, list_setting, seen));
    MUST(qmat_multiply(matrix.weights, x, 1, QMAT_PRECISION_DEFAULT, y));
    tap_ok(strcmp(seen, "kernel=0 unroll=2 cheat=0 slight=0 gamble=0 broken=0 ") == 0,
           "a watcher sees what is read and has candidates, without the file: %s", seen);
    MUST(qmat_device_watch(device, NULL, NULL));
    tap_fails(qmat_multiply(matrix.weights, x, 1, QMAT_PRECISION_DEFAULT, y), QMAT_FAILED,
              "gave up", "afterwards the file counts again");
    matrix_free(&matrix);
}

struct writer {
    pthread_t thread;
    qmat_context *context;
    uint32_t first_n;
    bool failed;
};

/* Opening for each save makes it a reader too, who must never see half a file. */
static void *write_entries(void *data)
{
    struct writer *writer = data;
    for (uint32_t n = writer->first_n; n < writer->first_n + SAVES; n++) {
        qmat_device *device = NULL;
        writer->failed |=
            qmat_device_open(writer->context, NULL, &device) != QMAT_OK ||
            qmat_device_get_tuning(device)->problem ||
            qmat_device_tune(device, TUNED(.least_n = n, .most_n = n, .settings = "clocked.own=8"));
        qmat_device_close(device);
    }
    return NULL;
}

static void test_writers(void)
{
    qmat_context *context = create_context(new_folder());
    struct writer writers[WRITERS];
    for (uint32_t i = 0; i < WRITERS; i++) {
        writers[i] = (struct writer){.context = context, .first_n = 1 + i * SAVES};
        if (pthread_create(&writers[i].thread, NULL, write_entries, &writers[i]) != 0)
            tap_bail_out("cannot start a thread");
    }
    bool failed = false;
    for (size_t i = 0; i < WRITERS; i++) {
        pthread_join(writers[i].thread, NULL);
        failed |= writers[i].failed;
    }
    qmat_device *device = open_device(context);
    tap_ok(!failed && count_entries(device) == (size_t) WRITERS * SAVES,
           "%d writers at once lose none of %d entries", WRITERS, WRITERS * SAVES);
    qmat_device_close(device);
    qmat_context_destroy(context);
}

int main(void)
{
    const char *folder = new_folder();
    qmat_context *context = create_context(folder);
    qmat_device *device = open_device(context);
    tap_contains(qmat_device_get_tuning(device)->path, folder, "the parameter names the folder");
    test_refusals(device);
    test_entries(context, device);
    test_shapes(device);
    test_watching(device);
    qmat_device_close(device);
    qmat_context_destroy(context);
    test_writers();
    return tap_done();
}
