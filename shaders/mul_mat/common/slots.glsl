// For the passes that convert vectors: which vector a turn takes, and into which slot. With experts
// there is a turn for each batch, so that loading it need not wait for its slot. Otherwise there is
// one for each slot.

struct Source {
    bool present;
    uint batch, column, slot;
};

uint turn_count() { return BATCH == BATCH_EXPERTS ? args.batch2 * args.batch3 : slot_count(); }

Source source_of_turn(uint turn)
{
    if (BATCH == BATCH_EXPERTS)
        return Source(true, turn, 0, columns().at[turn].routed);
    const uint batch_slots = CEIL_DIV(args.n, TILE_N) * TILE_N;
    const uint column = BATCH == BATCH_NONE ? turn : turn % batch_slots;
    return Source(column < args.n, BATCH == BATCH_NONE ? 0 : turn / batch_slots, column, turn);
}

// An empty slot keeps stale numbers. They reach only that slot's results, which are not stored.
void describe_slot(Source source, int exponent)
{
    if (gl_LocalInvocationID.x != 0)
        return;
    const uint slot = source.slot;
    columns().at[slot].y = source.present ? y_address(source.batch, source.column) : 0;
    columns().at[slot].exponent = source.present && lacks_matrix(source.batch) ? ZERO_RESULT : exponent;
    if (BATCH == BATCH_STRIDED && slot % TILE_N == 0)
        Matrices(matrices_at()).at[slot / TILE_N] = matrix_address(source.batch);
}
