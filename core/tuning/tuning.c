/* A device's tuned settings, and how they reach the ops that they are for. */
#include "tuning.h"
#include "core/device/device.h"
#include "file.h"

#include <stdlib.h>
#include <string.h>

#define MAX_WARNINGS 10 /* about entries of one file */

struct tuning {
    struct qmat_tuning_info info; /* owns its strings */
    struct tuning_text file;      /* with only the entries that are in use */
    void (*watcher)(void *data, const struct qmat_setting *setting, int64_t value);
    void *watcher_data;
};

/* An entry may have been edited, or be from a newer version of qmat or of its plugin. */
static enum qmat_status check_entry(const qmat_device *device, struct tuning_entry *entry)
{
    REQUIRE(!entry->unknown.kind, "qmat %s tunes no %s named \"%.100s\"", qmat_version(),
            entry->unknown.kind, entry->unknown.word);
    const struct plugin *plugin = qmat_usable_plugin(device->context, entry->tuned.plugin);
    REQUIRE(plugin, "there is no plugin named \"%.100s\"", entry->tuned.plugin);
    entry->tuned.plugin = plugin->info.name; /* as the plugin spells it */
    REQUIRE(qmat_check_tuned_settings(plugin, entry->tuned.settings) == QMAT_OK, "it is stale: %s",
            qmat_last_error());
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

static bool is_for(const struct qmat_tuned *tuned, const struct offer *offer)
{
    return tuned->type == offer->impl.type && strcmp(tuned->plugin, offer->plugin->info.name) == 0;
}

/* Of entries that overlap, the last counts. */
const char *qmat_tuned_settings(const qmat_device *device, const struct offer *offer,
                                enum qmat_op_kind kind, enum qmat_precision precision, uint64_t n)
{
    const struct tuning *tuning = device->tuning;
    for (size_t i = tuning->watcher ? 0 : tuning->file.entry_count; i-- > 0;) {
        const struct qmat_tuned *tuned = &tuning->file.entries[i].tuned;
        if (tuned->op == kind && tuned->precision == precision && n >= tuned->least_n &&
            n <= tuned->most_n && is_for(tuned, offer))
            return tuned->settings;
    }
    return NULL;
}

struct qmat_steering qmat_tuning_of(const qmat_device *device, const struct offer *offer,
                                    const struct qmat_op *op)
{
    const struct tuning *tuning = device->tuning;
    const char *tuned = op->steering ? op->steering->tuned
                                     : qmat_tuned_settings(device, offer, op->kind, op->precision,
                                                           op->y->shape[n_dim(op)]);
    return (struct qmat_steering){.plugin = offer->plugin,
                                  .tuned = tuned,
                                  .watcher = tuning->watcher,
                                  .watcher_data = tuning->watcher_data};
}

enum qmat_status qmat_tuning_record(const qmat_device *device, const struct offer *offer,
                                    void *list, const struct qmat_op *op)
{
    struct qmat_steering op_tuning = qmat_tuning_of(device, offer, op);
    struct qmat_op tuned_op = *op;
    tuned_op.steering = &op_tuning;
    const enum qmat_status status = offer->impl.record(&offer->impl, list, &tuned_op);
    if (status != QMAT_UNSUPPORTED || !op_tuning.was_tuned)
        return status;
    qmat_log(device, QMAT_LOG_DEBUG, "%s does not suit this op: %s", op_tuning.tuned,
             qmat_last_error());
    op_tuning.tuned = NULL;
    return offer->impl.record(&offer->impl, list, &tuned_op);
}

uint64_t qmat_tuning_digest(uint64_t digest, const qmat_device *device, const struct offer *offer)
{
    const struct tuning *tuning = device->tuning;
    for (size_t i = 0; !tuning->watcher && i < tuning->file.entry_count; i++) {
        const struct qmat_tuned *tuned = &tuning->file.entries[i].tuned;
        if (!is_for(tuned, offer))
            continue;
        const int64_t ops[] = {tuned->op, tuned->precision, tuned->least_n, tuned->most_n};
        digest = qmat_digest(digest, ops, sizeof ops);
        digest = qmat_digest(digest, tuned->settings, strlen(tuned->settings) + 1);
    }
    return digest;
}

const struct qmat_tuning_info *qmat_device_get_tuning(const qmat_device *device)
{
    return device ? &device->tuning->info : NULL;
}

const struct qmat_tuned *qmat_tuned_at(const qmat_device *device, size_t index)
{
    const struct tuning_text *file = device ? &device->tuning->file : NULL;
    return file && index < file->entry_count ? &file->entries[index].tuned : NULL;
}

static enum qmat_status import_tuned(const qmat_device *device, struct qmat_tuned *to,
                                     const struct qmat_tuned *from)
{
    TRY(IMPORT(qmat_tuned, note, to, from));
    REQUIRE(to->plugin && to->settings, "the plugin or the settings are NULL");
    const struct plugin *plugin = qmat_usable_plugin(device->context, to->plugin);
    REQUIRE(plugin, "there is no plugin named \"%s\"", to->plugin);
    to->plugin = plugin->info.name;
    return qmat_check_tuned_settings(plugin, to->settings);
}

enum qmat_status qmat_device_tune(qmat_device *device, const struct qmat_tuned *tuned)
{
    REQUIRE(device, "the device is NULL");
    struct qmat_tuned args;
    if (tuned)
        TRY(import_tuned(device, &args, tuned));
    struct tuning *tuning = device->tuning;
    if (!tuning->info.path)
        return FAIL(QMAT_UNSUPPORTED,
                    "there is no folder for tuning files: name one in QMAT_TUNING_DIR");

    struct tuning_text saved;
    const enum qmat_status status =
        qmat_tuning_save(device, tuning->info.path, tuned ? &args : NULL, &saved);
    qmat_tuning_text_free(status == QMAT_OK ? &tuning->file : &saved);
    TRY(status);
    tuning->file = saved;
    free((char *) tuning->info.problem);
    tuning->info.problem = NULL;
    keep_usable_entries(device, QMAT_LOG_INFO); /* the warnings came when it opened */
    forget_verdicts(device);
    return QMAT_OK;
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
