/* Opening a device: choosing it, and letting each plugin of its runtime probe it. */
#include "device.h"
#include "core/common/names.h"
#include "core/tuning/tuning.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* log2 of the multiply-adds in one submission. Watchdogs allow about 2 s; these take half a second
 * at 1 TFLOP/s and at 70 GFLOP/s. */
#define DISCRETE_WORK_BITS 38
#define OTHER_WORK_BITS 34

static enum qmat_status run_probe_step(struct plugin_probe *probe,
                                       enum qmat_status (*step)(struct qmat_probe *))
{
    if (!step || probe->refusal[0])
        return QMAT_OK;
    qmat_fail(QMAT_OK, "it gave no reason");
    const enum qmat_status status = step(&probe->api);
    if (status == QMAT_OK || status == QMAT_NO_MEMORY || status == QMAT_DEVICE_LOST)
        return status;
    (void) snprintf(probe->refusal, sizeof probe->refusal, "declines: %.1000s", qmat_last_error());
    qmat_log(probe->api.device, QMAT_LOG_INFO, "%s %s", probe->plugin->info.name, probe->refusal);
    qmat_withdraw_offers(probe->api.device, probe->plugin);
    return QMAT_OK;
}

/* `forced` is a plugin's name, or NULL. */
static enum qmat_status probe_plugins(qmat_device *device, const char *forced, bool alone)
{
    const qmat_context *context = device->context;
    const struct qmat_runtime *runtime = device->runtime;
    device->probes = calloc(context->plugin_count + 1, sizeof *device->probes);
    if (!device->probes)
        return NO_MEMORY();
    struct plugin_probe *next = device->probes;
    for (size_t i = 0; i < context->plugin_count; i++) {
        const struct plugin *plugin = &context->plugins[i];
        if (!plugin->runtime || &plugin->runtime->api != runtime)
            continue;
        const bool is_forced = forced && name_is(forced, plugin->info.name);
        if (alone && !is_forced)
            continue;
        struct plugin_probe *probe = next++;
        probe->plugin = plugin;
        probe->api =
            (struct qmat_probe){sizeof probe->api, device, device->handle, is_forced, NULL};
        TRY(run_probe_step(probe, plugin->api.request));
    }
    if (runtime->start)
        TRY(runtime->start(device->handle));
    for (struct plugin_probe *probe = device->probes; probe->plugin; probe++)
        TRY(run_probe_step(probe, probe->plugin->api.probe));
    if (device->offer_count + device->node_offer_count > 0)
        return QMAT_OK;

    qmat_fail(QMAT_UNSUPPORTED, "no plugin serves it");
    for (const struct plugin_probe *probe = device->probes; probe->plugin; probe++) {
        qmat_fail(QMAT_UNSUPPORTED, "%s; %s %s", qmat_last_error(), probe->plugin->info.name,
                  probe->refusal[0] ? probe->refusal : "offers nothing");
    }
    return QMAT_UNSUPPORTED;
}

enum qmat_status qmat_runtime_extend(qmat_device *device,
                                     const struct qmat_runtime_extension *extension)
{
    return IMPORT(qmat_runtime_extension, allocate_pinned, &device->extension, extension);
}

static double max_work(const qmat_device *device)
{
    const bool discrete = device->found->info.kind == QMAT_DEVICE_DISCRETE;
    const int64_t bits =
        qmat_setting_get(device, "core.max_work", discrete ? DISCRETE_WORK_BITS : OTHER_WORK_BITS);
    return (double) (UINT64_C(1) << bits);
}

static enum qmat_status open_handle(qmat_device *device, const void *native)
{
    void *instance = device->found->runtime->instance;
    device->max_work = max_work(device);
    device->known_answers = qmat_setting_get(device, "core.known_answers", 1);
    device->adopted = native != NULL;
    return native ? device->runtime->adopt(instance, native, device, &device->handle)
                  : device->runtime->open(instance, device->found->number, device, &device->handle);
}

static enum qmat_status open_and_probe(qmat_context *context, const struct found_device *found,
                                       const struct qmat_device_params *params, bool alone,
                                       qmat_device **result)
{
    if (context->generation != qmat_process_generation() && found->info.kind != QMAT_DEVICE_CPU)
        return FAIL(QMAT_DEVICE_LOST, "the context was created before fork(), and only the parent "
                                      "process can use its drivers; create one in the child");
    qmat_device *device = calloc(1, sizeof *device);
    if (!device)
        return NO_MEMORY();
    device->context = context;
    device->found = found;
    device->generation = qmat_process_generation();
    device->runtime = &found->runtime->api;
    pthread_mutex_init(&device->verdicts, NULL);
    device->settings = strdup(params->settings ? params->settings : "");

    enum qmat_status status = device->settings ? QMAT_OK : NO_MEMORY();
    if (status == QMAT_OK)
        status = open_handle(device, params->native);
    device->opened = status == QMAT_OK;
    if (status == QMAT_OK)
        status = probe_plugins(device, params->plugin, alone);
    if (status == QMAT_OK)
        status = qmat_tuning_open(device);
    if (status == QMAT_OK)
        *result = device;
    else
        qmat_device_close(device);
    return status;
}

/* A named plugin with partial implementations needs others to hold the weights. That shows only
 * when it probes, and the others must ask for their features before then. So it opens twice. */
static enum qmat_status open_found(qmat_context *context, const struct found_device *found,
                                   const struct qmat_device_params *params, qmat_device **result)
{
    TRY(open_and_probe(context, found, params, params->plugin != NULL, result));
    if (params->plugin && qmat_has_partial_offers(*result)) {
        qmat_device_close(*result);
        *result = NULL;
        TRY(open_and_probe(context, found, params, false, result));
    }
    qmat_warn_of_unknown_packings(*result);
    return QMAT_OK;
}

static bool matches(const struct qmat_device_info *info, const char *wanted)
{
    if (!wanted || name_is(wanted, info->runtime))
        return true;
    const char *colon = strrchr(wanted, ':');
    return colon && name_is_n(wanted, (size_t) (colon - wanted), info->runtime) &&
           name_is(colon + 1, info->id + strlen(info->runtime) + 1);
}

/* An id or a runtime is never taken as part of a name: PoCL's device is named "cpu-...". */
static bool is_wanted(const qmat_context *context, const struct qmat_device_info *info,
                      const char *wanted)
{
    for (size_t i = 0; i < context->device_count; i++)
        if (matches(&context->devices[i].info, wanted))
            return matches(info, wanted);
    return is_part_of_name(wanted, info->name);
}

static enum qmat_status find_plugin(const qmat_context *context, const char *name,
                                    const struct plugin **found)
{
    if ((*found = qmat_usable_plugin(context, name)))
        return QMAT_OK;
    for (size_t i = 0; i < context->plugin_count; i++) {
        const struct qmat_plugin_info *info = &context->plugins[i].info;
        if (name_is(name, info->name))
            return FAIL(QMAT_UNSUPPORTED, "plugin %s cannot be used: %s", name, info->problem);
    }
    qmat_fail(QMAT_UNSUPPORTED, "there is no plugin named \"%s\"; found", name);
    for (size_t i = 0; i < context->plugin_count; i++)
        qmat_fail(QMAT_UNSUPPORTED, "%s%s %s", qmat_last_error(), i ? "," : "",
                  context->plugins[i].info.name);
    return QMAT_UNSUPPORTED;
}

static enum qmat_status no_such_device(const qmat_context *context,
                                       const struct qmat_device_params *params)
{
    qmat_fail(QMAT_UNSUPPORTED, "no device");
    if (params->device)
        qmat_fail(QMAT_UNSUPPORTED, "no device matches \"%s\"", params->device);
    if (params->plugin)
        qmat_fail(QMAT_UNSUPPORTED, "%s for plugin %s", qmat_last_error(), params->plugin);
    for (size_t i = 0; i < context->device_count; i++)
        qmat_fail(QMAT_UNSUPPORTED, "%s%s %s (%s)", qmat_last_error(), i ? "," : "; found",
                  context->devices[i].info.id, context->devices[i].info.name);
    return QMAT_UNSUPPORTED;
}

static enum qmat_status open_best(qmat_context *context, const struct qmat_device_params *params,
                                  qmat_device **device)
{
    const struct plugin *forced = NULL;
    if (params->plugin)
        TRY(find_plugin(context, params->plugin, &forced));

    enum qmat_status first_status = QMAT_OK;
    char first_error[MESSAGE_BYTES];
    for (size_t i = 0; i < context->device_count; i++) {
        const struct found_device *found = &context->devices[i];
        if (!is_wanted(context, &found->info, params->device))
            continue;
        if (forced && forced->runtime != found->runtime)
            continue;
        const enum qmat_status status = open_found(context, found, params, device);
        if (status == QMAT_OK && first_status != QMAT_OK)
            qmat_context_log(context, QMAT_LOG_WARNING, "using %s, and not %s", found->info.id,
                             first_error);
        if (status == QMAT_OK)
            return QMAT_OK;
        if (first_status == QMAT_OK) {
            first_status = status;
            (void) snprintf(first_error, sizeof first_error, "%s (%s): %s", found->info.id,
                            found->info.name, qmat_last_error());
        }
    }
    if (first_status != QMAT_OK)
        return FAIL(first_status, "%s", first_error);
    return no_such_device(context, params);
}

static enum qmat_status open_native(qmat_context *context, const struct qmat_device_params *params,
                                    qmat_device **device)
{
    const struct plugin *forced;
    if (params->plugin)
        TRY(find_plugin(context, params->plugin, &forced));
    for (size_t i = 0; i < context->device_count; i++) {
        const struct found_device *found = &context->devices[i];
        const struct runtime *runtime = found->runtime;
        if (!name_is(params->device, found->info.runtime))
            continue;
        if (!runtime->api.identify || !runtime->api.adopt || !runtime->api.wrap)
            return FAIL(QMAT_UNSUPPORTED, "runtime %s takes no device from a host", params->device);
        size_t number;
        TRY(runtime->api.identify(runtime->instance, params->native, &number));
        if (found->number == number)
            return open_found(context, found, params, device);
    }
    return FAIL(QMAT_UNSUPPORTED, "no runtime named \"%s\" has a device", params->device);
}

static const char *given_or_variable(const char *given, const char *variable)
{
    const char *value = given ? given : secure_getenv(variable);
    return is_blank(value) ? NULL : value;
}

enum qmat_status qmat_device_open(qmat_context *context, const struct qmat_device_params *params,
                                  qmat_device **device)
{
    REQUIRE(device, "the place for the device is NULL");
    *device = NULL;
    REQUIRE(context, "the context is NULL");
    struct qmat_device_params args = {0};
    if (params)
        TRY(IMPORT(qmat_device_params, native, &args, params));
    REQUIRE(!args.native || !is_blank(args.device),
            "a host's own device needs the name of its runtime in `device`");
    args.device = given_or_variable(args.device, "QMAT_DEVICE");
    args.plugin = given_or_variable(args.plugin, "QMAT_PLUGIN");
    args.settings = given_or_variable(args.settings, "QMAT_SETTINGS");

    if (context->plugin_count == 0)
        return FAIL(QMAT_UNSUPPORTED, "there are no plugins in %s", context->plugin_path);
    TRY(qmat_check_settings(context, args.settings, false));
    return args.native ? open_native(context, &args, device) : open_best(context, &args, device);
}

void qmat_device_close(qmat_device *device)
{
    if (!device)
        return;
    for (const struct plugin_probe *probe = device->probes; probe && probe->plugin; probe++) {
        if (probe->api.state && probe->plugin->api.finish && !is_inherited(device))
            probe->plugin->api.finish(probe->api.state);
    }
    if (device->opened && !is_inherited(device))
        device->runtime->close(device->handle);
    pthread_mutex_destroy(&device->verdicts);
    qmat_tuning_close(device->tuning);
    for (size_t i = 0; i < device->offer_count; i++)
        free(device->offers[i].passed);
    free(device->offers);
    free(device->node_offers);
    free(device->probes);
    free(device->overrides);
    free(device->settings);
    free(device);
}

const struct qmat_device_info *qmat_device_get_info(const qmat_device *device)
{
    return device ? &device->found->info : NULL;
}
