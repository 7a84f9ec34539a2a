/* Finds plugin files, opens them and agrees on a version. No driver is touched here. */
#include "context.h"
#include "core/common/names.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

typedef const struct qmat_plugin *entry_function(uint32_t core_abi);

static enum qmat_status import_runtime(const struct qmat_runtime *from, struct qmat_runtime *api)
{
    TRY(IMPORT(qmat_runtime, wrap, api, from));
    REQUIRE(api->name && api->find && api->release && api->open && api->close && api->allocate &&
                api->free && api->write && api->read && api->list_create && api->list_destroy &&
                api->list_reset && api->barrier && api->copy && api->upload && api->download &&
                api->submit && api->wait && api->elapsed,
            "its runtime lacks a name or a required function");
    return QMAT_OK;
}

static enum qmat_status negotiate(void *library, struct qmat_plugin *api)
{
    const void *symbol = dlsym(library, "qmat_plugin_entry");
    REQUIRE(symbol, "it does not export qmat_plugin_entry");
    entry_function *entry;
    memcpy(&entry, &symbol, sizeof entry);

    const struct qmat_plugin *theirs = entry(QMAT_PLUGIN_ABI);
    REQUIRE(theirs, "it needs a newer qmat than %s, whose plugin ABI is %d", qmat_version(),
            QMAT_PLUGIN_ABI);
    if (theirs->size >= offsetof(struct qmat_plugin, name))
        REQUIRE(theirs->abi >= 1 && theirs->abi <= QMAT_PLUGIN_ABI,
                "it was built for plugin ABI %" PRIu32 ", and this qmat takes 1 to %d", theirs->abi,
                QMAT_PLUGIN_ABI);
    TRY(IMPORT(qmat_plugin, finish, api, theirs));
    REQUIRE(api->name && api->name[0] && api->probe, "it lacks a name or a probe function");
    struct qmat_runtime runtime;
    return import_runtime(api->runtime, &runtime);
}

const struct plugin *qmat_usable_plugin(const qmat_context *context, const char *name)
{
    for (size_t i = 0; i < context->plugin_count; i++)
        if (!context->plugins[i].info.problem && name_is(name, context->plugins[i].info.name))
            return &context->plugins[i];
    return NULL;
}

/* A plugin that is accepted stays loaded for good: drivers leave threads and exit handlers behind
 * that do not survive dlclose(). */
static enum qmat_status open_plugin(const qmat_context *context, const char *path,
                                    struct plugin *plugin)
{
    struct stat file;
    REQUIRE(stat(path, &file) == 0, "%m");
    const int64_t stamp[] = {file.st_size, file.st_mtim.tv_sec, file.st_mtim.tv_nsec};
    plugin->build = qmat_digest(0, stamp, sizeof stamp);

    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    REQUIRE(library, "it cannot be loaded: %s", dlerror());
    if (negotiate(library, &plugin->api) != QMAT_OK) {
        dlclose(library);
        return QMAT_INVALID;
    }
    const struct plugin *other = qmat_usable_plugin(context, plugin->api.name);
    REQUIRE(!other, "a plugin of the same name, %s, was already loaded from %s", other->info.name,
            other->info.path);
    return QMAT_OK;
}

static enum qmat_status add_file(qmat_context *context, const char *folder, const char *file)
{
    struct plugin *plugins =
        reallocarray(context->plugins, context->plugin_count + 1, sizeof *plugins);
    if (!plugins)
        return NO_MEMORY();
    context->plugins = plugins;

    struct plugin plugin = {.info.size = sizeof plugin.info};
    plugin.info.path = qmat_string("%s/%s", folder, file);
    if (!plugin.info.path)
        return NO_MEMORY();
    const bool usable = open_plugin(context, plugin.info.path, &plugin) == QMAT_OK;
    plugin.info.name = strdup(usable ? plugin.api.name : file);
    plugin.info.problem = usable ? NULL : strdup(qmat_last_error());
    plugins[context->plugin_count++] = plugin;
    if (!plugin.info.name || (!usable && !plugin.info.problem))
        return NO_MEMORY();
    if (!usable)
        qmat_context_log(context, QMAT_LOG_WARNING, "skipping %s: %s", plugin.info.path,
                         plugin.info.problem);
    return QMAT_OK;
}

static int is_library(const struct dirent *entry)
{
    const char *suffix = strrchr(entry->d_name, '.');
    return entry->d_name[0] != '.' && suffix && strcmp(suffix, ".so") == 0;
}

/* Not alphasort(), whose order follows the host's locale. */
static int by_file_name(const struct dirent **a, const struct dirent **b)
{
    return strcmp((*a)->d_name, (*b)->d_name);
}

static enum qmat_status add_folder(qmat_context *context, const char *folder)
{
    if (folder[0] != '/') {
        qmat_context_log(context, QMAT_LOG_WARNING,
                         "skipping plugin folder \"%s\": its path must be absolute", folder);
        return QMAT_OK;
    }
    struct dirent **entries;
    const int count = scandir(folder, &entries, is_library, by_file_name);
    if (count < 0) {
        if (errno == ENOMEM)
            return NO_MEMORY();
        qmat_context_log(context, QMAT_LOG_WARNING, "skipping plugin folder %s: %m", folder);
        return QMAT_OK;
    }
    enum qmat_status status = QMAT_OK;
    for (int i = 0; i < count; i++) {
        if (status == QMAT_OK)
            status = add_file(context, folder, entries[i]->d_name);
        free(entries[i]);
    }
    free(entries);
    return status;
}

static int by_plugin_name(const void *a, const void *b)
{
    const struct qmat_plugin_info *first = &((const struct plugin *) a)->info;
    const struct qmat_plugin_info *second = &((const struct plugin *) b)->info;
    const int order = strcmp(first->name, second->name);
    return order ? order : strcmp(first->path, second->path);
}

/* Handles of one runtime would mean nothing to another of the same name. */
static enum qmat_status join_runtime(qmat_context *context, struct plugin *plugin)
{
    const struct qmat_runtime *origin = plugin->api.runtime;
    /* There is room for one runtime for each plugin, so an empty one ends them. */
    for (struct runtime *runtime = context->runtimes; runtime->origin; runtime++) {
        if (runtime->origin == origin) {
            plugin->runtime = runtime;
            return QMAT_OK;
        }
        if (strcmp(runtime->origin->name, origin->name) == 0) {
            plugin->info.problem = qmat_string("it brings a second runtime named %s", origin->name);
            return plugin->info.problem ? QMAT_OK : NO_MEMORY();
        }
    }
    plugin->runtime = &context->runtimes[context->runtime_count++];
    plugin->runtime->origin = origin;
    return import_runtime(origin, &plugin->runtime->api);
}

enum qmat_status qmat_load_plugins(qmat_context *context)
{
    char *folders = strdup(context->plugin_path);
    if (!folders)
        return NO_MEMORY();
    enum qmat_status status = QMAT_OK;
    const char *separator = context->path_is_list ? ":" : "";
    char *rest;
    for (char *folder = strtok_r(folders, separator, &rest); folder && status == QMAT_OK;
         folder = strtok_r(NULL, separator, &rest))
        status = add_folder(context, folder);
    free(folders);
    if (status != QMAT_OK || context->plugin_count == 0)
        return status;

    qsort(context->plugins, context->plugin_count, sizeof *context->plugins, by_plugin_name);
    context->runtimes = calloc(context->plugin_count, sizeof *context->runtimes);
    if (!context->runtimes)
        return NO_MEMORY();
    for (size_t i = 0; i < context->plugin_count; i++)
        if (!context->plugins[i].info.problem)
            TRY(join_runtime(context, &context->plugins[i]));
    return QMAT_OK;
}
