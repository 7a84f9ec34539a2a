/* Maps a workgroup to its tile of the result: `tile_m` rows by up to TILE_N tokens that use the
 * same matrix. Only this file tells batches from experts, so one program serves both. */

struct tile {
    uint first_row;
    uint first, length; /* its range of tokens; with ROUTE_BY_TABLE, in sorted order */
    uint units;         /* along k; 0 for an id out of range, so that the result is zero */
    index_t matrix;
};

INLINE index_t locate_token(const struct params *p, const struct view *view, uint length1,
                            uint token)
{
    const uint batch = token / p->y_length1;
    return locate(view, token % p->y_length1 % length1, batch % p->y_length2,
                  batch / p->y_length2);
}

/* A negative id becomes too large, like any other that is out of range. */
INLINE uint expert_of(const struct params *p, global const uint *ids, uint token)
{
    return min(ids[locate_token(p, &p->ids, p->y_length1, token)], p->experts);
}

/* `routes` holds the ids, or the table of route.cl. Neighbouring workgroups take the same rows, so
 * that they find the weights in the cache. */
INLINE void find_tile(const struct params *p, global const uint *routes, struct tile *tile)
{
    const uint group = p->first_group + get_group_id(0);
    const uint index = group % p->tiles;
    tile->first_row = group / p->tiles * p->tile_m;
    tile->units = divide_up(p->k, UNIT_WEIGHTS);

    if (p->routing == ROUTE_BY_BATCH) {
        const uint matrix_index = index / p->tiles_per_matrix;
        const uint within = index % p->tiles_per_matrix * TILE_N;
        tile->first = matrix_index * p->run_length + within;
        tile->length = min(p->run_length - within, (uint) TILE_N);
        tile->matrix = locate(&p->w, 0, matrix_index % p->w_length2,
                              matrix_index / p->w_length2 / p->w_repeats3);
        return;
    }

    uint expert;
    if (p->routing == ROUTE_BY_ID) {
        expert = expert_of(p, routes, index);
        tile->first = index;
        tile->length = 1;
    } else {
        expert = routes[ROUTE_WORDS * index];
        tile->first = routes[ROUTE_WORDS * index + 1];
        tile->length = routes[ROUTE_WORDS * index + 2];
    }
    tile->units = expert < p->experts ? tile->units : 0;
    tile->matrix = locate(&p->w, 0, expert < p->experts ? expert : 0, 0);
}

/* Columns past the tile's length repeat its first token, so that loads need no guard. */
INLINE uint token_at(const struct params *p, global const uint *routes, const struct tile *tile,
                     uint column)
{
    const uint position = tile->first + (column < tile->length ? column : 0);
    return p->routing == ROUTE_BY_TABLE ? routes[ROUTE_WORDS * p->tiles + position] : position;
}

INLINE index_t x_offset(const struct params *p, uint token)
{
    return locate_token(p, &p->x, p->x_length1, token);
}

INLINE index_t y_offset(const struct params *p, uint token)
{
    return locate_token(p, &p->y, p->y_length1, token);
}

INLINE void store_four(const struct params *p, global float *column, uint row, float4 sums)
{
    if (row < p->m)
        column[row] = sums.s0;
    if (row + 1 < p->m)
        column[row + 1] = sums.s1;
    if (row + 2 < p->m)
        column[row + 2] = sums.s2;
    if (row + 3 < p->m)
        column[row + 3] = sums.s3;
}
