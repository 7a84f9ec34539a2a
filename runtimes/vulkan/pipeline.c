/* Pipelines, built on first use. Each has a cache entry of its own on disk, so a process loads only
 * what it runs, and two processes have nothing to merge. */
#include "runtime.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* What a build holds until it ends. */
struct build {
    uint32_t *preserving; /* the module with DenormPreserve, or NULL */
    VkShaderModule module;
    VkPipelineCache cache;
    void *cached;
};

static uint64_t cache_key(const qmat_vk *vk, const struct qmat_vk_kernel *kernel)
{
    uint64_t key = qmat_digest(0, vk->properties.pipelineCacheUUID, VK_UUID_SIZE);
    key = qmat_digest(key, &vk->preserves_halves, sizeof vk->preserves_halves);
    key = qmat_digest(key, kernel->spirv, kernel->spirv_bytes);
    key = qmat_digest(key, kernel->constants, kernel->constant_count * sizeof *kernel->constants);
    return qmat_digest(key, &kernel->subgroup_size, sizeof kernel->subgroup_size);
}

/* A pipeline works without its cache entry, so failures are ignored. */
static void store(const qmat_vk *vk, VkPipelineCache cache, uint64_t key)
{
    size_t bytes = 0;
    if (vkGetPipelineCacheData(vk->info.logical, cache, &bytes, NULL) != VK_SUCCESS || bytes == 0)
        return;
    void *data = malloc(bytes);
    if (data && vkGetPipelineCacheData(vk->info.logical, cache, &bytes, data) == VK_SUCCESS)
        qmat_cache_store(vk->info.device, key, data, bytes);
    free(data);
}

static void log_statistics(const qmat_vk *vk, const char *name, VkPipeline pipeline)
{
    const PFN_vkGetPipelineExecutableStatisticsKHR get =
        (PFN_vkGetPipelineExecutableStatisticsKHR) vkGetDeviceProcAddr(
            vk->info.logical, "vkGetPipelineExecutableStatisticsKHR");
    const VkPipelineExecutableInfoKHR executable = {
        .sType = VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_INFO_KHR, .pipeline = pipeline};
    VkPipelineExecutableStatisticKHR figures[32];
    uint32_t count = COUNT(figures);
    for (uint32_t i = 0; i < count; i++)
        figures[i] = (VkPipelineExecutableStatisticKHR){
            .sType = VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_STATISTIC_KHR};
    if (get(vk->info.logical, &executable, &count, figures) < VK_SUCCESS)
        return;
    for (uint32_t i = 0; i < count; i++)
        if (figures[i].format == VK_PIPELINE_EXECUTABLE_STATISTIC_FORMAT_UINT64_KHR ||
            figures[i].format == VK_PIPELINE_EXECUTABLE_STATISTIC_FORMAT_INT64_KHR)
            qmat_log(vk->info.device, QMAT_LOG_INFO, "%s: %s = %" PRIu64, name, figures[i].name,
                     figures[i].value.u64);
}

static enum qmat_status compile(const qmat_vk *vk, const struct qmat_vk_kernel *kernel,
                                const struct build *build, VkPipeline *pipeline)
{
    VkSpecializationMapEntry entries[QMAT_VK_MAX_CONSTANTS + 1];
    uint32_t values[COUNT(entries)];
    const uint32_t word = sizeof *values;
    uint32_t count = 0;
    for (; count < kernel->constant_count; count++) {
        entries[count] = (VkSpecializationMapEntry){count, count * word, word};
        values[count] = kernel->constants[count];
    }
    entries[count] = (VkSpecializationMapEntry){QMAT_VK_MAY_FLUSH_HALVES, count * word, word};
    values[count++] = !build->preserving;
    const VkSpecializationInfo constants = {count, entries, (size_t) count * word, values};
    const VkPipelineShaderStageRequiredSubgroupSizeCreateInfo subgroups = {
        .sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO,
        .requiredSubgroupSize = kernel->subgroup_size,
    };
    VkComputePipelineCreateInfo create = {
        .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
        .flags = vk->statistics ? VK_PIPELINE_CREATE_CAPTURE_STATISTICS_BIT_KHR : 0,
        .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                  .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                  .module = build->module,
                  .pName = "main",
                  .pSpecializationInfo = &constants},
        .layout = vk->layout,
    };
    if (kernel->subgroup_size) {
        create.stage.pNext = &subgroups;
        create.stage.flags = VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT;
    }
    VK_TRY(vkCreateComputePipelines, vk->info.logical, build->cache, 1, &create, NULL, pipeline);
    return QMAT_OK;
}

static enum qmat_status run_build(const qmat_vk *vk, const struct qmat_vk_kernel *kernel,
                                  struct build *build, VkPipeline *pipeline)
{
    VkShaderModuleCreateInfo module = {.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                       .codeSize = kernel->spirv_bytes,
                                       .pCode = kernel->spirv};
    if (vk->preserves_halves)
        TRY(vk_preserve_halves(&module, &build->preserving));
    VK_CREATE(build->module, vkCreateShaderModule, vk->info.logical, &module);

    const uint64_t key = cache_key(vk, kernel);
    VkPipelineCacheCreateInfo cache = {.sType = VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO};
    cache.pInitialData = build->cached =
        qmat_cache_load(vk->info.device, key, &cache.initialDataSize);
    VK_CREATE(build->cache, vkCreatePipelineCache, vk->info.logical, &cache);

    qmat_log(vk->info.device, QMAT_LOG_DEBUG, "%s %s as %016" PRIx64,
             build->cached ? "loading" : "compiling", kernel->name, key);
    TRY(compile(vk, kernel, build, pipeline));
    if (!build->cached)
        store(vk, build->cache, key);
    if (vk->statistics)
        log_statistics(vk, kernel->name, *pipeline);
    return QMAT_OK;
}

static qmat_vk_pipeline **find(qmat_vk *vk, const struct qmat_vk_kernel *kernel)
{
    qmat_vk_pipeline **link = &vk->pipelines;
    for (const qmat_vk_pipeline *known; (known = *link); link = &(*link)->next)
        if (known->spirv == kernel->spirv && known->subgroup_size == kernel->subgroup_size &&
            known->constant_count == kernel->constant_count &&
            (!kernel->constant_count || memcmp(known->constants, kernel->constants,
                                               kernel->constant_count * sizeof(uint32_t)) == 0))
            break;
    return link;
}

/* Gives the finished pipeline, or else a new entry that the caller must build. */
static qmat_vk_pipeline *find_or_claim(qmat_vk *vk, const struct qmat_vk_kernel *kernel)
{
    pthread_mutex_lock(&vk->kernel_lock);
    qmat_vk_pipeline **link;
    while (*(link = find(vk, kernel)) && !(*link)->handle)
        pthread_cond_wait(&vk->built, &vk->kernel_lock);
    if (!*link && (*link = malloc(sizeof **link))) {
        **link = (qmat_vk_pipeline){.spirv = kernel->spirv,
                                    .has_counters =
                                        vk->has_counters && kernel->spirv == kernel->counter_spirv,
                                    .subgroup_size = kernel->subgroup_size,
                                    .constant_count = kernel->constant_count};
        for (uint32_t i = 0; i < kernel->constant_count; i++)
            (*link)->constants[i] = kernel->constants[i];
    }
    qmat_vk_pipeline *pipeline = *link;
    pthread_mutex_unlock(&vk->kernel_lock);
    return pipeline;
}

/* The lock is not held while compiling, so only threads that want this very pipeline wait. */
static enum qmat_status build_claimed(qmat_vk *vk, const struct qmat_vk_kernel *kernel,
                                      qmat_vk_pipeline *claimed)
{
    struct build build = {0};
    VkPipeline handle = VK_NULL_HANDLE;
    const enum qmat_status status = run_build(vk, kernel, &build, &handle);
    vkDestroyPipelineCache(vk->info.logical, build.cache, NULL);
    vkDestroyShaderModule(vk->info.logical, build.module, NULL);
    free(build.cached);
    free(build.preserving);

    pthread_mutex_lock(&vk->kernel_lock);
    claimed->handle = handle;
    if (status != QMAT_OK) {
        *find(vk, kernel) = claimed->next;
        free(claimed);
    }
    pthread_cond_broadcast(&vk->built);
    pthread_mutex_unlock(&vk->kernel_lock);
    if (status != QMAT_OK)
        return FAIL(status, "cannot build %s: %s", kernel->name, qmat_last_error());
    return QMAT_OK;
}

static enum qmat_status import_kernel(const qmat_vk *vk, const struct qmat_vk_kernel *kernel,
                                      struct qmat_vk_kernel *params)
{
    TRY(IMPORT(qmat_vk_kernel, subgroup_size, params, kernel));
    REQUIRE(params->constant_count <= QMAT_VK_MAX_CONSTANTS, "%s has over %d constants",
            params->name, QMAT_VK_MAX_CONSTANTS);
    REQUIRE(!params->subgroup_size || vk->info.subgroup_size_control,
            "%s asks for a subgroup size, which this device does not take", params->name);
    if (vk->has_counters && params->counter_spirv) {
        params->spirv = params->counter_spirv;
        params->spirv_bytes = params->counter_spirv_bytes;
    }
    return QMAT_OK;
}

/* Gives NULL unless the pipeline is ready. */
enum qmat_status vk_find_pipeline(qmat_vk *vk, const struct qmat_vk_kernel *kernel,
                                  const qmat_vk_pipeline **pipeline)
{
    struct qmat_vk_kernel params;
    TRY(import_kernel(vk, kernel, &params));
    pthread_mutex_lock(&vk->kernel_lock);
    const qmat_vk_pipeline *found = *find(vk, &params);
    *pipeline = found && found->handle ? found : NULL;
    pthread_mutex_unlock(&vk->kernel_lock);
    return QMAT_OK;
}

enum qmat_status qmat_vk_prepare(qmat_vk *vk, const struct qmat_vk_kernel *kernel,
                                 const qmat_vk_pipeline **pipeline)
{
    struct qmat_vk_kernel params;
    TRY(import_kernel(vk, kernel, &params));
    qmat_vk_pipeline *found = find_or_claim(vk, &params);
    if (!found)
        return NO_MEMORY();
    if (!found->handle)
        TRY(build_claimed(vk, &params, found));
    *pipeline = found;
    return QMAT_OK;
}

void vk_free_pipelines(qmat_vk *vk)
{
    while (vk->pipelines) {
        qmat_vk_pipeline *next = vk->pipelines->next;
        vkDestroyPipeline(vk->info.logical, vk->pipelines->handle, NULL);
        free(vk->pipelines);
        vk->pipelines = next;
    }
}
