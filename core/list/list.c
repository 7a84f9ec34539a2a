/* Lists: their states, and the barriers between ops that depend on each other. */
#include "list.h"

#include "core/tuning/tuning.h"

#include <stdlib.h>

#define BROKEN "the list has failed, and must be reset"

struct temporary {
    struct temporary *older;
    size_t slot;
    qmat_buffer *buffer;
};

enum qmat_status qmat_list_temporary(qmat_list *list, size_t slot, uint64_t bytes,
                                     qmat_buffer **buffer)
{
    for (const struct temporary *it = list->temporaries; it; it = it->older) {
        *buffer = it->buffer;
        if (it->slot == slot && it->buffer->bytes >= bytes)
            return QMAT_OK;
    }
    struct temporary *added = malloc(sizeof *added);
    if (!added)
        return NO_MEMORY();
    const enum qmat_status status = qmat_buffer_create(list->device, bytes, buffer);
    if (status != QMAT_OK) {
        free(added);
        return status;
    }
    *added = (struct temporary){list->temporaries, slot, *buffer};
    list->temporaries = added;
    return QMAT_OK;
}

static void free_temporaries(qmat_list *list)
{
    while (list->temporaries) {
        struct temporary *it = list->temporaries;
        list->temporaries = it->older;
        qmat_buffer_destroy(it->buffer);
        free(it);
    }
}

enum qmat_status qmat_list_create(qmat_device *device, qmat_list **list)
{
    REQUIRE(list, "the place for the list is NULL");
    *list = NULL;
    REQUIRE(device, "the device is NULL");
    TRY(check_process(device));
    qmat_list *created = calloc(1, sizeof *created);
    if (!created)
        return NO_MEMORY();
    created->device = device;
    const enum qmat_status status = device->runtime->list_create(device->handle, &created->handle);
    if (status == QMAT_OK)
        *list = created;
    else
        free(created);
    return status;
}

void qmat_list_destroy(qmat_list *list)
{
    if (!list)
        return;
    if (list->state == LIST_RUNNING)
        (void) qmat_list_wait(list, QMAT_FOREVER);
    if (!is_inherited(list->device))
        list->device->runtime->list_destroy(list->handle);
    free_temporaries(list);
    free((void *) list->unwritten);
    free(list);
}

static void forget_pending(qmat_list *list)
{
    list->pending_count = 0;
    list->router.exists = false;
}

enum qmat_status qmat_list_reset(qmat_list *list)
{
    REQUIRE(list, "the list is NULL");
    TRY(check_process(list->device));
    if (list->state == LIST_RUNNING)
        TRY(qmat_list_wait(list, QMAT_FOREVER));
    const enum qmat_status status = list->device->runtime->list_reset(list->handle);
    list->state = status == QMAT_OK ? LIST_RECORDING : LIST_BROKEN;
    forget_pending(list);
    list->work = 0;
    list->timestamps = 0;
    list->latest_product = NULL;
    if (status == QMAT_OK)
        free_temporaries(list);
    list->unwritten_count = 0;
    return status;
}

enum qmat_status qmat_list_check_open(const qmat_list *list)
{
    REQUIRE(list, "the list is NULL");
    TRY(check_process(list->device));
    REQUIRE(list->state != LIST_BROKEN, BROKEN);
    REQUIRE(list->state == LIST_RECORDING,
            "the list has been submitted, and takes new ops only after a reset");
    return QMAT_OK;
}

bool qmat_list_join(qmat_list *list, const struct access *accesses, size_t count, size_t early)
{
    if (list->pending_count + count > COUNT(list->pending))
        return false;
    for (size_t i = 0; i < early; i++)
        for (size_t j = 0; j < list->pending_count; j++)
            if (accesses_conflict(&accesses[i], &list->pending[j]))
                return false;
    for (size_t i = 0; i < count; i++)
        list->pending[list->pending_count++] = accesses[i];
    return true;
}

void qmat_list_order(qmat_list *list, const struct access *accesses, size_t count)
{
    if (qmat_list_join(list, accesses, count, count))
        return;
    list->device->runtime->barrier(list->handle);
    forget_pending(list);
    qmat_list_join(list, accesses, count, 0);
}

enum qmat_status qmat_list_after_recording(qmat_list *list, enum qmat_status status)
{
    if (status != QMAT_OK && status != QMAT_UNSUPPORTED && status != QMAT_INVALID)
        list->state = LIST_BROKEN;
    return status;
}

/* A host may record first and write later, so the weights are looked at again on submission. */
enum qmat_status qmat_list_note_weights(qmat_list *list, const qmat_weights *weights)
{
    if (!weights || weights->unwritten_rows == 0)
        return QMAT_OK;
    const qmat_weights **all = (const qmat_weights **) reallocarray(
        (void *) list->unwritten, list->unwritten_count + 1, sizeof(const qmat_weights *));
    if (!all)
        return qmat_list_after_recording(list, NO_MEMORY());
    all[list->unwritten_count++] = weights;
    list->unwritten = all;
    return QMAT_OK;
}

enum qmat_status qmat_list_record(qmat_list *list, const struct selected_op *selected,
                                  const struct access *accesses, size_t count)
{
    qmat_list_order(list, accesses, count);
    TRY(qmat_list_after_recording(list, qmat_record_slices(list, selected)));
    list->latest_product = selected->offer;
    return qmat_list_note_weights(list, selected->weights);
}

const char *qmat_list_get_plugin(const qmat_list *list)
{
    return list && list->latest_product ? list->latest_product->plugin->info.name : NULL;
}

enum qmat_status qmat_list_record_node(qmat_list *list, const struct node_offer *offer,
                                       const struct qmat_node_op *op, double work,
                                       const struct access *accesses, size_t count)
{
    qmat_list_order(list, accesses, count);
    enum qmat_status status = qmat_add_work(list, work);
    if (status == QMAT_OK)
        status = qmat_tuning_record_node(list->device, offer, list->handle, op);
    if (status == QMAT_OK && op->opcode == QMAT_NODE_ROUTER && !op->src[1] &&
        op->src[0]->type == QMAT_TYPE_F32)
        list->router = (struct running_router){true, *op->src[0], *op->dst2};
    return qmat_list_after_recording(list, status);
}

enum qmat_status qmat_list_record_pack(qmat_list *list, const qmat_weights *weights,
                                       const qmat_buffer *from, uint64_t offset)
{
    const struct qmat_impl *impl = &weights->offer->impl;
    const struct qmat_type_info *type = qmat_type_get(impl->type);
    const uint64_t *shape = weights->info.shape;
    const uint64_t row = row_bytes(type, shape[0]), rows = shape[1] * shape[2] * shape[3];
    if (impl->band_rows == 0)
        return qmat_list_copy(list, weights->pieces[0], weights->offset, from, offset, rows * row);

    const struct qmat_operand blocks = {
        sizeof blocks,
        from->memory,
        offset,
        impl->type,
        {shape[0], shape[1], shape[2], shape[3]},
        {type->block_bytes, row, row * shape[1], row * shape[1] * shape[2]}};
    struct qmat_operand w = blocks;
    w.stride[0] = 0;
    qmat_locate_piece(&w, weights, 0);
    const struct access accesses[] = {
        {w.memory, w.offset, w.offset + weights->info.device_bytes, true},
        {from->memory, offset, offset + rows * row, false}};
    qmat_list_order(list, accesses, COUNT(accesses));
    enum qmat_status status =
        qmat_add_work(list, qmat_batch_work((double) shape[0] * (double) rows, 1));
    if (status == QMAT_OK)
        status = impl->record_pack(impl, list->handle, &w, &blocks);
    return qmat_list_after_recording(list, status);
}

static enum qmat_status check_copy(const qmat_list *list, const qmat_buffer *buffer,
                                   uint64_t offset, uint64_t bytes)
{
    TRY(qmat_list_check_open(list));
    TRY(qmat_check_range(buffer, offset, bytes));
    REQUIRE(buffer->device == list->device, "a buffer of the copy belongs to another device");
    return QMAT_OK;
}

enum qmat_status qmat_list_copy(qmat_list *list, qmat_buffer *to, uint64_t to_offset,
                                const qmat_buffer *from, uint64_t from_offset, uint64_t bytes)
{
    TRY(check_copy(list, to, to_offset, bytes));
    TRY(check_copy(list, from, from_offset, bytes));
    if (bytes == 0)
        return QMAT_OK;
    const struct access accesses[] = {{to->memory, to_offset, to_offset + bytes, true},
                                      {from->memory, from_offset, from_offset + bytes, false}};
    REQUIRE(!accesses_conflict(&accesses[0], &accesses[1]), "the two ranges of the copy overlap");
    qmat_list_order(list, accesses, COUNT(accesses));
    return qmat_list_after_recording(list, list->device->runtime->copy(list->handle, to->memory,
                                                                       to_offset, from->memory,
                                                                       from_offset, bytes));
}

enum qmat_status qmat_list_write(qmat_list *list, qmat_buffer *to, uint64_t offset,
                                 const void *data, uint64_t bytes)
{
    TRY(check_copy(list, to, offset, bytes));
    if (bytes == 0)
        return QMAT_OK;
    REQUIRE(data, "the data are NULL");
    REQUIRE(to->kind != BUFFER_PINNED, PINNED);
    qmat_list_order(list, &(struct access){to->memory, offset, offset + bytes, true}, 1);
    return qmat_list_after_recording(
        list, list->device->runtime->upload(list->handle, to->memory, offset, data, bytes));
}

enum qmat_status qmat_list_read(qmat_list *list, const qmat_buffer *from, uint64_t offset,
                                void *data, uint64_t bytes)
{
    TRY(check_copy(list, from, offset, bytes));
    if (bytes == 0)
        return QMAT_OK;
    REQUIRE(data, "the place for the data is NULL");
    REQUIRE(from->kind != BUFFER_PINNED, PINNED);
    qmat_list_order(list, &(struct access){from->memory, offset, offset + bytes, false}, 1);
    return qmat_list_after_recording(
        list, list->device->runtime->download(list->handle, from->memory, offset, data, bytes));
}

enum qmat_status qmat_list_submit(qmat_list *list)
{
    TRY(qmat_list_wait(list, QMAT_FOREVER));
    for (; list->unwritten_count > 0; list->unwritten_count--)
        TRY(qmat_weights_check_written(list->unwritten[list->unwritten_count - 1]));
    const enum qmat_status status = list->device->runtime->submit(list->handle);
    list->state = status == QMAT_OK ? LIST_RUNNING : LIST_BROKEN;
    return status;
}

enum qmat_status qmat_list_wait(qmat_list *list, uint64_t timeout_ns)
{
    REQUIRE(list, "the list is NULL");
    TRY(check_process(list->device));
    REQUIRE(list->state != LIST_BROKEN, BROKEN);
    if (list->state != LIST_RUNNING)
        return QMAT_OK;
    const enum qmat_status status = list->device->runtime->wait(list->handle, timeout_ns);
    if (status != QMAT_TIMEOUT)
        list->state = status == QMAT_OK ? LIST_DONE : LIST_BROKEN;
    return status;
}

enum qmat_status qmat_list_elapsed(qmat_list *list, uint64_t *ns)
{
    REQUIRE(ns, "the place for the time is NULL");
    TRY(qmat_list_wait(list, QMAT_FOREVER));
    REQUIRE(list->state == LIST_DONE, "the list has not been submitted");
    return list->device->runtime->elapsed(list->handle, ns);
}

enum qmat_status qmat_list_timestamp(qmat_list *list)
{
    TRY(qmat_list_check_open(list));
    const struct qmat_runtime_extension *extension = &list->device->extension;
    if (!extension->timestamp || !extension->get_timestamps)
        return FAIL(QMAT_UNSUPPORTED, "runtime %s has no timestamps", list->device->runtime->name);
    TRY(qmat_list_after_recording(list, extension->timestamp(list->handle, list->timestamps)));
    list->timestamps++;
    return QMAT_OK;
}

enum qmat_status qmat_list_get_timestamps(qmat_list *list, uint64_t *ns, size_t count)
{
    REQUIRE(ns || count == 0, "the place for the times is NULL");
    TRY(qmat_list_wait(list, QMAT_FOREVER));
    REQUIRE(list->state == LIST_DONE, "the list has not been submitted");
    REQUIRE(count <= list->timestamps, "the list has %zu timestamps, not %zu", list->timestamps,
            count);
    return count ? list->device->extension.get_timestamps(list->handle, ns, count) : QMAT_OK;
}
