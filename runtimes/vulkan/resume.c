/* Settles a list that ran on counters: if a wait ran out, its remaining stages run again with
 * barriers. That must happen before the queue gets anything else. */
#include "chain.h"

#include <stdlib.h>

/* The first stage that did not run, or else chain->stages. */
static uint32_t first_skipped(const struct chain *chain, const uint32_t *counts)
{
    uint64_t workgroups = 0;
    for (size_t i = 0; i < chain->count && chain->commands[i].pipeline; i++) {
        const struct command *command = &chain->commands[i];
        workgroups += workgroups_of(command);
        if (i + 1 < chain->count && command[1].pipeline && command[1].stage == command->stage)
            continue;
        const uint32_t count = counts[command->stage * (COUNTER_STRIDE / sizeof *counts)];
        if ((count & ~QMAT_VK_COUNTER_POISON) != workgroups)
            return command->stage;
        workgroups = 0;
    }
    return chain->stages;
}

static enum qmat_status find_skipped(const qmat_vk_list *list, uint32_t *stage)
{
    const struct memory *staging = &list->chain.final_counts;
    uint32_t *counts = malloc(staging->bytes);
    if (!counts)
        return NO_MEMORY();
    const enum qmat_status status = vk_stage_out(list->vk, staging, counts, staging->bytes);
    if (status == QMAT_OK)
        *stage = first_skipped(&list->chain, counts);
    free(counts);
    return status;
}

static enum qmat_status run_from(const qmat_vk_list *list, uint32_t stage,
                                 struct commands *commands)
{
    const struct chain *chain = &list->chain;
    TRY(vk_commands_create(list->vk, commands));
    TRY(vk_commands_begin(list->vk, commands));
    for (const struct command *it = chain->commands; it < chain->commands + chain->count; it++) {
        if (it->stage < stage)
            continue;
        if (it->stage > stage)
            vk_commands_barrier(commands, WORK_STAGES, WORK_STAGES);
        stage = it->stage;
        vk_emit(commands->buffer, list->vk, it, NULL);
    }
    vk_commands_barrier(commands, WORK_STAGES, VK_PIPELINE_STAGE_HOST_BIT);
    VK_TRY(vkEndCommandBuffer, commands->buffer);
    TRY(vk_commands_enqueue(list->vk, commands));
    return vk_commands_wait(list->vk, commands, QMAT_FOREVER);
}

static enum qmat_status settle(qmat_vk_list *list)
{
    qmat_vk *vk = list->vk;
    /* A copy, since the list's own thread may be waiting too. */
    struct commands submitted = {.fence = list->first.commands.fence, .running = true};
    TRY(vk_commands_wait(vk, &submitted, QMAT_FOREVER));
    uint32_t stage;
    TRY(find_skipped(list, &stage));
    if (stage == list->chain.stages)
        return QMAT_OK;
    qmat_log(vk->info.device, vk->resumed_lists++ ? QMAT_LOG_DEBUG : QMAT_LOG_WARNING,
             "a wait on a counter ran out, so a list resumes with barriers at stage %u of %u; if "
             "the device is slow, set vulkan.counters=0",
             stage, list->chain.stages);
    struct commands commands = {0};
    const enum qmat_status status = run_from(list, stage, &commands);
    vk_commands_destroy(vk, &commands);
    return status;
}

enum qmat_status vk_settle_queue(qmat_vk *vk)
{
    qmat_vk_list *list = vk->unsettled;
    if (!list)
        return QMAT_OK;
    const enum qmat_status status = list->chain.status = settle(list);
    vk->unsettled = NULL;
    return status;
}

enum qmat_status vk_settle_list(qmat_vk_list *list)
{
    qmat_vk *vk = list->vk;
    if (vk->unsettled == list) {
        pthread_mutex_lock(&vk->queue_lock);
        if (vk->unsettled == list)
            (void) vk_settle_queue(vk);
        pthread_mutex_unlock(&vk->queue_lock);
    }
    const enum qmat_status status = list->chain.status;
    list->chain.status = QMAT_OK;
    return status == QMAT_OK ? status : FAIL(status, "cannot finish a list that ran on counters");
}
