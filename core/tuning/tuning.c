/* A device's tuning entries: reading, listing and saving them. */
#include "core/device/device.h"
#include "file.h"
#include "state.h"

#include <stdlib.h>
#include <string.h>

#define MAX_WARNINGS 10 /* about entries of one file */

/* An entry may have been edited, or be from a newer version of qmat or of its plugin. */
static enum qmat_status check_entry(const qmat_device *device, struct tuning_entry *entry)
{
    REQUIRE(!entry->unknown.kind, "qmat %s tunes no %s named \"%.100s\"", qmat_version(),
            entry->unknown.kind, entry->unknown.word);
    if (!entry->op) /* for the message */
        TRY(qmat_shape_parse(qmat_tunable_op_named(entry->tuned.op), entry->tuned.shape,
                             &entry->shape));
    const struct plugin *plugin = qmat_usable_plugin(device->context, entry->tuned.plugin);
    REQUIRE(plugin, "there is no plugin named \"%.100s\"", entry->tuned.plugin);
    entry->tuned.plugin = plugin->info.name; /* as the plugin spells it */
    REQUIRE(qmat_check_tuned_settings(plugin, entry->tuned.settings) == QMAT_OK, "it is stale: %s",
            qmat_last_error());
    const struct qmat_tuning_entry *tuned = &entry->tuned;
    if (entry->op && !tuned->shape)
        entry->as_tuned = *QMAT_PARAMS(qmat_tuned, .plugin = tuned->plugin, .op = entry->op->kind,
                                       .type = tuned->type, .precision = tuned->precision,
                                       .least_n = tuned->least_n, .most_n = tuned->most_n,
                                       .settings = tuned->settings, .note = tuned->note);
    return QMAT_OK;
}

/* The others stay in the text. The first few are logged at `level`, and so is their number. */
static void keep_usable_entries(const qmat_device *device, enum qmat_log_level level)
{
    struct tuning *tuning = device->tuning;
    struct tuning_text *file = &tuning->file;
    size_t kept = 0;
    size_t skipped = 0;
    for (size_t i = 0; i < file->entry_count; i++) {
        struct tuning_entry *entry = &file->entries[i];
        if (check_entry(device, entry) == QMAT_OK)
            file->entries[kept++] = *entry;
        else
            qmat_log(device, skipped++ < MAX_WARNINGS ? level : QMAT_LOG_INFO,
                     "ignoring line %zu of %s: %s", entry->line, tuning->info.path,
                     qmat_last_error());
    }
    if (skipped > MAX_WARNINGS)
        qmat_log(device, level, "ignoring %zu lines of %s in all", skipped, tuning->info.path);
    file->entry_count = kept;
}

enum qmat_status qmat_tuning_open(qmat_device *device)
{
    struct tuning *tuning = device->tuning = calloc(1, sizeof *tuning);
    if (!tuning)
        return NO_MEMORY();
    tuning->info.size = sizeof tuning->info;
    if (!device->context->tuning_dir)
        return QMAT_OK;
    tuning->info.path = qmat_tuning_path(device->context->tuning_dir, &device->found->info);
    if (!tuning->info.path)
        return NO_MEMORY();

    const enum qmat_status status =
        qmat_tuning_read(tuning->info.path, &device->found->info, &tuning->file);
    if (status == QMAT_OK)
        keep_usable_entries(device, QMAT_LOG_WARNING);
    if (status == QMAT_OK || status == QMAT_NO_MEMORY)
        return status;
    tuning->info.problem = strdup(qmat_last_error());
    if (!tuning->info.problem)
        return NO_MEMORY();
    qmat_log(device, QMAT_LOG_WARNING, "ignoring the tuning file %s%s", tuning->info.problem,
             status == QMAT_INVALID ? "; qmat tune makes a new one" : "");
    return QMAT_OK;
}

void qmat_tuning_close(struct tuning *tuning)
{
    if (!tuning)
        return;
    qmat_tuning_text_free(&tuning->file);
    free((char *) tuning->info.path);
    free((char *) tuning->info.problem);
    free(tuning);
}

const struct qmat_tuning_info *qmat_device_get_tuning(const qmat_device *device)
{
    return device ? &device->tuning->info : NULL;
}

const struct qmat_tuning_entry *qmat_tuning_entry_at(const qmat_device *device, size_t index)
{
    const struct tuning_text *file = device ? &device->tuning->file : NULL;
    return file && index < file->entry_count ? &file->entries[index].tuned : NULL;
}

const struct qmat_tuned *qmat_tuned_at(const qmat_device *device, size_t index)
{
    const struct tuning_text *file = device ? &device->tuning->file : NULL;
    for (size_t i = 0; file && i < file->entry_count; i++)
        if (file->entries[i].as_tuned.op && index-- == 0)
            return &file->entries[i].as_tuned;
    return NULL;
}

static enum qmat_status check_new_entry(const qmat_device *device, struct qmat_tuning_entry *entry)
{
    REQUIRE(entry->op, "the op is NULL");
    REQUIRE(entry->plugin && entry->settings, "the plugin or the settings are NULL");
    const struct plugin *plugin = qmat_usable_plugin(device->context, entry->plugin);
    REQUIRE(plugin, "there is no plugin named \"%s\"", entry->plugin);
    entry->plugin = plugin->info.name;
    return qmat_check_tuned_settings(plugin, entry->settings);
}

/* `entry` has been imported, or is NULL. */
static enum qmat_status save(qmat_device *device, struct qmat_tuning_entry *entry)
{
    REQUIRE(device, "the device is NULL");
    if (entry)
        TRY(check_new_entry(device, entry));
    struct tuning *tuning = device->tuning;
    if (!tuning->info.path)
        return FAIL(QMAT_UNSUPPORTED,
                    "there is no folder for tuning files: name one in QMAT_TUNING_DIR");

    struct tuning_text saved;
    const enum qmat_status status = qmat_tuning_save(device, tuning->info.path, entry, &saved);
    qmat_tuning_text_free(status == QMAT_OK ? &tuning->file : &saved);
    TRY(status);
    tuning->file = saved;
    free((char *) tuning->info.problem);
    tuning->info.problem = NULL;
    keep_usable_entries(device, QMAT_LOG_INFO); /* the warnings came when it opened */
    forget_verdicts(device);
    return QMAT_OK;
}

enum qmat_status qmat_device_save_tuning(qmat_device *device, const struct qmat_tuning_entry *entry)
{
    if (!device || !entry)
        return save(device, NULL);
    struct qmat_tuning_entry args;
    TRY(IMPORT(qmat_tuning_entry, note, &args, entry));
    return save(device, &args);
}

enum qmat_status qmat_device_tune(qmat_device *device, const struct qmat_tuned *tuned)
{
    if (!device || !tuned)
        return save(device, NULL);
    struct qmat_tuned args;
    TRY(IMPORT(qmat_tuned, note, &args, tuned));
    const struct tunable_op *op = qmat_tunable_op_of(args.op);
    REQUIRE(op, "the op must be one qmat_op_kind");
    return save(device,
                QMAT_PARAMS(qmat_tuning_entry, .plugin = args.plugin, .op = op->name,
                            .type = args.type, .precision = args.precision, .least_n = args.least_n,
                            .most_n = args.most_n, .settings = args.settings, .note = args.note));
}

bool qmat_tuning_is_watched(const qmat_device *device)
{
    return device->tuning->watcher != NULL;
}

enum qmat_status qmat_device_watch(qmat_device *device,
                                   void (*each)(void *data, const struct qmat_setting *setting,
                                                int64_t value),
                                   void *data)
{
    REQUIRE(device, "the device is NULL");
    device->tuning->watcher = each;
    device->tuning->watcher_data = data;
    forget_verdicts(device);
    return QMAT_OK;
}

enum qmat_status qmat_device_watch_ops(qmat_device *device,
                                       void (*each)(void *data, const struct qmat_tuning_entry *op),
                                       void *data)
{
    REQUIRE(device, "the device is NULL");
    device->tuning->op_watcher = each;
    device->tuning->op_watcher_data = data;
    return QMAT_OK;
}
