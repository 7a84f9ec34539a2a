// For the passes that convert vectors, one workgroup to a slot: which vector a slot holds.

struct Source {
    bool present;
    uint batch, column;
};

Source source_of_slot(uint slot)
{
    if (BATCH == BATCH_EXPERTS) {
        const uint batch = columns().at[slot].batch;
        return Source(batch != NO_BATCH, batch, 0);
    }
    const uint batch_slots = CEIL_DIV(args.n, TILE_N) * TILE_N;
    const uint column = BATCH == BATCH_NONE ? slot : slot % batch_slots;
    return Source(column < args.n, BATCH == BATCH_NONE ? 0 : slot / batch_slots, column);
}

// An empty slot keeps stale numbers. They reach only that slot's results, which are not stored.
void describe_slot(uint slot, Source source, int exponent)
{
    if (gl_LocalInvocationID.x != 0)
        return;
    columns().at[slot].y = source.present ? y_address(source.batch, source.column) : 0;
    columns().at[slot].exponent = source.present && lacks_matrix(source.batch) ? ZERO_RESULT : exponent;
    if (BATCH == BATCH_STRIDED && slot % TILE_N == 0)
        Matrices(matrices_at()).at[slot / TILE_N] = matrix_address(source.batch);
}
