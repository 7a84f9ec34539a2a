/* Sorts the vectors of mul_mat_id by expert, in one workgroup, and cuts each expert's into tiles.
 * The table has ROUTE_WORDS for each tile, and then the vectors in their new order. Ids that are
 * out of range count as one more expert. The order within an expert is left to chance, as a
 * vector's result does not depend on its place. */

/* Turns each count into the expert's first place. Tiles that are left over are empty. */
INLINE void cut_tiles(const struct params *p, local uint *counts, global uint *table)
{
    uint tile = 0;
    uint place = 0;
    for (uint expert = 0; expert <= p->experts; expert++) {
        const uint end = place + counts[expert];
        counts[expert] = place;
        for (; place < end; place = min(place + p->run, end))
            vstore3((uint3) (expert, place, min(end - place, p->run)), tile++, table);
    }
    for (; tile < p->tiles; tile++)
        vstore3((uint3) (p->experts, 0, 0), tile, table);
}

KERNEL route(struct params params, global const uint *restrict ids, global uint *restrict table)
{
    local uint counts[MAX_EXPERTS + 1];
    const struct params *p = &params;
    const uint thread = get_local_id(0);

    for (uint expert = thread; expert <= p->experts; expert += THREADS)
        counts[expert] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (uint vector = thread; vector < p->vectors; vector += THREADS)
        atomic_inc(&counts[expert_of(p, ids, vector)]);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (thread == 0)
        cut_tiles(p, counts, table);
    barrier(CLK_LOCAL_MEM_FENCE);
    for (uint vector = thread; vector < p->vectors; vector += THREADS)
        table[ROUTE_WORDS * p->tiles + atomic_inc(&counts[expert_of(p, ids, vector)])] = vector;
}
