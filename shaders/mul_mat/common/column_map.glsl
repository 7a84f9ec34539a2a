// For the passes that convert activations: maps a workgroup to its input token and scratch column.
//
// Normally the index is the scratch column. For mul_mat_id it is the (token, expert used) pair, so
// that the token's loads need not wait for the look-up of its column. A token is then read once for
// each of its experts; reading it only once gained about 1% at n = 512.

struct Source {
    bool present;
    uint batch, token, column;
};

uint source_count() { return BATCH == BATCH_EXPERTS ? args.batch2 * args.batch3 : column_count(); }

Source source_at(uint index)
{
    if (BATCH == BATCH_EXPERTS)
        return Source(true, index, 0, columns().at[index].routed);
    const uint batch_columns = CEIL_DIV(args.n, TILE_N) * TILE_N;
    const uint token = BATCH == BATCH_NONE ? index : index % batch_columns;
    return Source(token < args.n, BATCH == BATCH_NONE ? 0 : index / batch_columns, token, index);
}

// An unused column keeps stale activations. They affect only its own results, which are not stored.
void write_column_info(Source source, int exponent)
{
    if (gl_LocalInvocationID.x != 0)
        return;
    const uint column = source.column;
    if (IS_FUSED && BATCH == BATCH_EXPERTS)
        columns().at[column].y = 1 + source.batch;
    else
        columns().at[column].y = source.present ? y_address(source.batch, source.token) : 0;
    columns().at[column].exponent =
        source.present && is_invalid_expert(source.batch) ? ZERO_RESULT : exponent;
    if (BATCH == BATCH_STRIDED && column % TILE_N == 0)
        Matrices(matrices_at()).at[column / TILE_N] = matrix_address(source.batch);
}
