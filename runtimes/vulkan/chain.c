/* Records a list's dispatches with counters in place of barriers: see docs/counters.md.
 *
 * After a wait has run out, nothing may write device memory until resume.c has run the rest. So
 * only a list that is one chain of such dispatches, between uploads and downloads, gets counters.
 * Its commands are held back until that is known. */
#include "chain.h"

#include <stdlib.h>

/* An estimate of the stages that repay clearing the counters and reading them back. */
#define MIN_STAGES 6
/* A poll is a load and a fence, at most microseconds, and drivers reset a GPU after some 2 s. */
#define DEFAULT_POLLS (1 << 17)

void qmat_vk_prefer_counters(qmat_vk *vk)
{
    vk->prefers_counters = true;
}

void vk_choose_counters(qmat_vk *vk)
{
    vk->has_counters = qmat_setting_get(vk->info.device, "vulkan.counters", vk->prefers_counters) &&
                       vk->info.memory_model && !vk->host.logical &&
                       vk->properties.limits.maxPushConstantsSize >=
                           QMAT_VK_MAX_ARGUMENT_BYTES + sizeof(struct qmat_vk_counters);
}

void vk_chain_break(qmat_vk_list *list)
{
    struct chain *chain = &list->chain;
    const size_t count = chain->count;
    const bool ends_stage = chain->ends_stage, scratch_unfenced = list->scratch_unfenced;
    chain->is_broken = true;
    chain->count = 0;
    chain->ends_stage = false;
    for (size_t i = 0; i < count; i++) {
        if (i > 0 && chain->commands[i].stage != chain->commands[i - 1].stage)
            qmat_vk_barrier(list);
        vk_list_emit(list, &chain->commands[i], NULL);
    }
    if (ends_stage)
        qmat_vk_barrier(list);
    list->scratch_unfenced = scratch_unfenced;
}

static bool can_join(const struct chain *chain, const struct command *command)
{
    if (!command->pipeline)
        return chain->count > 0;
    const bool follows_download = chain->count && !chain->commands[chain->count - 1].pipeline;
    return command->pipeline->has_counters && !chain->is_broken && !follows_download &&
           workgroups_of(command) > 0 &&
           workgroups_of(command) < QMAT_VK_COUNTER_POISON - chain->workgroups;
}

enum qmat_status vk_chain_add(qmat_vk_list *list, const struct command *command)
{
    struct chain *chain = &list->chain;
    if (!can_join(chain, command)) {
        vk_chain_break(list);
        vk_list_emit(list, command, NULL);
        return QMAT_OK;
    }
    if (chain->count == chain->capacity) {
        const size_t capacity = MAX(2 * chain->capacity, 16);
        struct command *commands = reallocarray(chain->commands, capacity, sizeof *commands);
        if (!commands)
            return NO_MEMORY();
        chain->commands = commands;
        chain->capacity = capacity;
    }
    struct command *added = &chain->commands[chain->count++];
    *added = *command;
    added->stage = chain->count > 1 ? added[-1].stage + chain->ends_stage : 0;
    chain->ends_stage = false;
    chain->workgroups += workgroups_of(command);
    if (command->pipeline)
        chain->stages = added->stage + 1;
    return QMAT_OK;
}

static void emit_dispatches(qmat_vk_list *list, VkDeviceAddress first_counter)
{
    const struct chain *chain = &list->chain;
    qmat_device *device = list->vk->info.device;
    const int64_t faulty_stage = qmat_setting_get(device, "vulkan.counter_fault", 0);
    struct qmat_vk_counters counters = {
        .own = first_counter,
        .max_polls = (uint32_t) qmat_setting_get(device, "vulkan.counter_polls", DEFAULT_POLLS)};
    uint32_t workgroups = 0;
    for (size_t i = 0; i < chain->count && chain->commands[i].pipeline; i++) {
        const struct command *command = &chain->commands[i];
        if (i > 0 && command->stage != command[-1].stage) {
            counters.awaited = counters.own;
            counters.own += COUNTER_STRIDE;
            counters.awaited_count = workgroups + (command->stage == faulty_stage);
            workgroups = 0;
        }
        vk_list_emit(list, command, &counters);
        workgroups += (uint32_t) workgroups_of(command);
    }
}

enum qmat_status vk_chain_end(qmat_vk_list *list)
{
    struct chain *chain = &list->chain;
    if (chain->count == 0 || chain->stages < MIN_STAGES) {
        vk_chain_break(list);
        return QMAT_OK;
    }
    const uint64_t bytes = (uint64_t) chain->stages * COUNTER_STRIDE;
    struct memory counters;
    TRY(vk_arena_take(list->vk, &list->arguments, bytes, MEMORY_DEVICE, &counters));
    TRY(vk_arena_take(list->vk, &list->staging, bytes, MEMORY_STAGING, &chain->final_counts));
    vkCmdFillBuffer(list->last->commands.buffer, counters.buffer, counters.offset, bytes, 0);
    list->busy |= VK_PIPELINE_STAGE_TRANSFER_BIT;
    qmat_vk_barrier(list);
    emit_dispatches(list, counters.address);
    qmat_vk_barrier(list);
    const struct command read_back = {
        .from = counters.buffer,
        .to = chain->final_counts.buffer,
        .region = {counters.offset, chain->final_counts.offset, bytes}};
    vk_list_emit(list, &read_back, NULL);
    for (size_t i = 0; i < chain->count; i++)
        if (!chain->commands[i].pipeline)
            vk_list_emit(list, &chain->commands[i], NULL);
    list->writes_host_memory = true;
    return QMAT_OK;
}
