/* Which part of the result a workgroup computes: `tile_m` rows of up to TILE_N vectors that share
 * a matrix. Batches and experts differ here alone, so one program serves both. */

struct tile {
    uint first_row;
    uint first, length; /* its places in the order of the vectors */
    uint units;         /* of a row; 0 if the expert does not exist, which leaves zeros */
    index_t matrix;
};

INLINE index_t locate_vector(const struct params *p, const struct view *view, uint length1,
                             uint vector)
{
    const uint batch = vector / p->y_length1;
    return locate(view, vector % p->y_length1 % length1, batch % p->y_length2,
                  batch / p->y_length2);
}

/* A negative id becomes too large, like any other that is out of range. */
INLINE uint expert_of(const struct params *p, global const uint *ids, uint vector)
{
    return min(ids[locate_vector(p, &p->ids, p->y_length1, vector)], p->experts);
}

/* `routes` holds the ids, or the table of route.cl. Neighbouring workgroups share their rows, so
 * that the weights come from memory once. */
INLINE void find_tile(const struct params *p, global const uint *routes, struct tile *tile)
{
    const uint group = p->first_group + get_group_id(0);
    const uint number = group % p->tiles;
    tile->first_row = group / p->tiles * p->tile_m;
    tile->units = divide_up(p->k, UNIT_WEIGHTS);

    if (p->routing == ROUTE_BY_BATCH) {
        const uint run = number / p->run_tiles;
        const uint within = number % p->run_tiles * TILE_N;
        tile->first = run * p->run + within;
        tile->length = min(p->run - within, (uint) TILE_N);
        tile->matrix = locate(&p->w, 0, run % p->w_length2, run / p->w_length2 / p->w_repeats3);
        return;
    }

    uint expert;
    if (p->routing == ROUTE_BY_ID) {
        expert = expert_of(p, routes, number);
        tile->first = number;
        tile->length = 1;
    } else {
        expert = routes[ROUTE_WORDS * number];
        tile->first = routes[ROUTE_WORDS * number + 1];
        tile->length = routes[ROUTE_WORDS * number + 2];
    }
    tile->units = expert < p->experts ? tile->units : 0;
    tile->matrix = locate(&p->w, 0, expert < p->experts ? expert : 0, 0);
}

/* Columns past the tile's length repeat its first vector, so that loads need no guard. */
INLINE uint vector_at(const struct params *p, global const uint *routes, const struct tile *tile,
                      uint column)
{
    const uint place = tile->first + (column < tile->length ? column : 0);
    return p->routing == ROUTE_BY_TABLE ? routes[ROUTE_WORDS * p->tiles + place] : place;
}

INLINE index_t x_of(const struct params *p, uint vector)
{
    return locate_vector(p, &p->x, p->x_length1, vector);
}

INLINE index_t y_of(const struct params *p, uint vector)
{
    return locate_vector(p, &p->y, p->y_length1, vector);
}

INLINE void store_four(const struct params *p, global float *vector, uint row, float4 sums)
{
    if (row < p->m)
        vector[row] = sums.s0;
    if (row + 1 < p->m)
        vector[row + 1] = sums.s1;
    if (row + 2 < p->m)
        vector[row + 2] = sums.s2;
    if (row + 3 < p->m)
        vector[row + 3] = sums.s3;
}
