/* qmat_list_pack(): checks the host's arguments. */
#include "core/list/list.h"

enum qmat_status qmat_list_pack(qmat_list *list, qmat_weights *weights, const qmat_buffer *from,
                                uint64_t offset)
{
    TRY(qmat_list_check_open(list));
    REQUIRE(weights, "the weights are NULL");
    REQUIRE(weights->device == list->device, "the weights belong to another device");
    REQUIRE(weights->packs_on_device, "the weights were created without QMAT_OP_PACK");
    const uint64_t *shape = weights->info.shape;
    const uint64_t rows = shape[1] * shape[2] * shape[3];
    const uint64_t bytes = rows * row_bytes(qmat_type_get(weights->info.type), shape[0]);
    TRY(qmat_check_range(from, offset, bytes));
    REQUIRE(from->device == list->device, "the blocks' buffer belongs to another device");
    REQUIRE(from->kind != BUFFER_PINNED, PINNED);
    if (weights->piece_count != 1)
        return FAIL(QMAT_UNSUPPORTED, "weights that are packed on the device must fit one buffer");
    if (bytes == 0)
        return QMAT_OK;

    const struct access packed = access_to_weights(weights);
    REQUIRE(
        !accesses_conflict(&packed, &(struct access){from->memory, offset, offset + bytes, true}),
        "the weights overlap their blocks");
    TRY(qmat_list_record_pack(list, weights, from, offset));
    return qmat_weights_mark_written(weights, 0, rows);
}
