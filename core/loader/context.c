/* A context: its plugins, and the devices that their runtimes find. */
#include "context.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct qmat_finder {
    qmat_context *context;
    struct runtime *runtime;
    size_t found;
};

static const char *variable(const char *name)
{
    const char *value = secure_getenv(name);
    return value && value[0] ? value : NULL;
}

/* `given`, or else the variable `own`, or else qmat/ in the variable `xdg` or in the home's `usual`
 * folder. The XDG rules ignore a relative path. A service's home is often /nonexistent, which root
 * must not create. */
static enum qmat_status choose_folder(const char *given, const char *own, const char *xdg,
                                      const char *usual, char **folder)
{
    const char *named = given ? given : secure_getenv(own);
    const char *shared = variable(xdg);
    const char *home = variable("HOME");
    if (named && !named[0])
        return QMAT_OK;
    if (named)
        *folder = strdup(named);
    else if (shared && shared[0] == '/')
        *folder = qmat_string("%s/qmat", shared);
    else if (home && access(home, F_OK) == 0)
        *folder = qmat_string("%s/%s/qmat", home, usual);
    else
        return QMAT_OK;
    return *folder ? QMAT_OK : NO_MEMORY();
}

/* qmat/ beside this library, so that an installed tree can be moved. The dynamic linker noted the
 * library's folder when it loaded it, so the current directory has no say. A program that carries a
 * copy of the library alone gets the folder that was configured. */
static char *installed_plugin_folder(void)
{
    static const char in_this_library = 0;
    Dl_info symbol;
    struct link_map *library;
    char origin[PATH_MAX];
    if (dladdr1(&in_this_library, &symbol, (void **) &library, RTLD_DL_LINKMAP) &&
        library->l_name[0] && dlinfo(library, RTLD_DI_ORIGIN, origin) == 0) {
        char *beside = qmat_string("%s/qmat", origin);
        char *folder = beside ? realpath(beside, NULL) : NULL;
        free(beside);
        if (folder)
            return folder;
    }
    return strdup(QMAT_PLUGIN_DIR);
}

static enum qmat_status choose_folders(qmat_context *context)
{
    const char *path = context->params.plugin_path;
    if (!path)
        path = variable("QMAT_PLUGIN_PATH");
    context->plugin_path = path ? strdup(path) : installed_plugin_folder();
    context->path_is_list = path != NULL;
    if (!context->plugin_path)
        return NO_MEMORY();

    TRY(choose_folder(context->params.cache_dir, "QMAT_CACHE_DIR", "XDG_CACHE_HOME", ".cache",
                      &context->cache_dir));
    return choose_folder(context->params.tuning_dir, "QMAT_TUNING_DIR", "XDG_CONFIG_HOME",
                         ".config", &context->tuning_dir);
}

static void forget_device(struct found_device *device)
{
    free((char *) device->info.id);
    free((char *) device->info.name);
    free((char *) device->info.driver);
}

enum qmat_status qmat_device_found(qmat_finder *finder, const struct qmat_device_info *info,
                                   int32_t rank)
{
    qmat_context *context = finder->context;
    struct found_device device = {
        .runtime = finder->runtime, .number = finder->found, .rank = rank};
    TRY(IMPORT(qmat_device_info, memory_bytes, &device.info, info));
    REQUIRE(info->name, "the runtime reported a device without a name");

    struct found_device *devices =
        reallocarray(context->devices, context->device_count + 1, sizeof *devices);
    if (!devices)
        return NO_MEMORY();
    context->devices = devices;

    device.info.runtime = finder->runtime->api.name;
    device.info.id = qmat_string("%s:%zu", device.info.runtime, device.number);
    device.info.name = strdup(info->name);
    device.info.driver = strdup(info->driver ? info->driver : "");
    if (!device.info.id || !device.info.name || !device.info.driver) {
        forget_device(&device);
        return NO_MEMORY();
    }
    devices[context->device_count++] = device;
    finder->found++;
    return QMAT_OK;
}

/* A runtime that fails, as Vulkan does without a driver, costs only its own plugins. */
static enum qmat_status find_devices(qmat_context *context, struct runtime *runtime)
{
    struct qmat_finder finder = {context, runtime, 0};
    const enum qmat_status status = runtime->api.find(&finder, &runtime->instance);
    if (status == QMAT_OK) {
        runtime->live = true;
        return QMAT_OK;
    }
    while (finder.found--)
        forget_device(&context->devices[--context->device_count]);
    qmat_context_log(context, status == QMAT_NO_MEMORY ? QMAT_LOG_WARNING : QMAT_LOG_INFO,
                     "no %s devices: %s", runtime->api.name, qmat_last_error());
    for (size_t i = 0; i < context->plugin_count; i++) {
        struct plugin *plugin = &context->plugins[i];
        if (plugin->runtime == runtime && !(plugin->info.problem = strdup(qmat_last_error())))
            return NO_MEMORY();
    }
    return QMAT_OK;
}

static int best_first(const void *a, const void *b)
{
    const struct found_device *first = a;
    const struct found_device *second = b;
    if (first->info.kind != second->info.kind)
        return first->info.kind > second->info.kind ? -1 : 1;
    if (first->rank != second->rank)
        return first->rank > second->rank ? -1 : 1;
    return strverscmp(first->info.id, second->info.id);
}

static enum qmat_status set_up(qmat_context *context, const struct qmat_context_params *params)
{
    context->generation = qmat_process_generation();
    if (params)
        TRY(IMPORT(qmat_context_params, tuning_dir, &context->params, params));
    TRY(choose_folders(context));
    TRY(qmat_load_plugins(context));
    for (size_t i = 0; i < context->runtime_count; i++)
        TRY(find_devices(context, &context->runtimes[i]));
    if (context->device_count > 0)
        qsort(context->devices, context->device_count, sizeof *context->devices, best_first);
    return QMAT_OK;
}

enum qmat_status qmat_context_create(const struct qmat_context_params *params,
                                     qmat_context **context)
{
    REQUIRE(context, "the place for the context is NULL");
    *context = calloc(1, sizeof **context);
    if (!*context)
        return NO_MEMORY();
    const enum qmat_status status = set_up(*context, params);
    if (status != QMAT_OK) {
        qmat_context_destroy(*context);
        *context = NULL;
    }
    return status;
}

void qmat_context_destroy(qmat_context *context)
{
    if (!context)
        return;
    for (size_t i = 0; i < context->device_count; i++)
        forget_device(&context->devices[i]);
    for (size_t i = 0; i < context->runtime_count; i++)
        if (context->runtimes[i].live && context->generation == qmat_process_generation())
            context->runtimes[i].api.release(context->runtimes[i].instance);
    for (size_t i = 0; i < context->plugin_count; i++) {
        free((char *) context->plugins[i].info.name);
        free((char *) context->plugins[i].info.path);
        free((char *) context->plugins[i].info.problem);
    }
    free(context->devices);
    free(context->runtimes);
    free(context->plugins);
    free(context->plugin_path);
    free(context->cache_dir);
    free(context->tuning_dir);
    free(context);
}

const struct qmat_plugin_info *qmat_plugin_at(const qmat_context *context, size_t index)
{
    return context && index < context->plugin_count ? &context->plugins[index].info : NULL;
}

const struct qmat_device_info *qmat_device_at(const qmat_context *context, size_t index)
{
    return context && index < context->device_count ? &context->devices[index].info : NULL;
}
