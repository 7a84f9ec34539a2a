/* Sorts the tokens of mul_mat_id by expert (a counting sort, in one workgroup), and divides each
 * expert's tokens into tiles. The table has ROUTE_WORDS for each tile, then the sorted tokens. Ids
 * out of range count as one more expert. The order within an expert is not deterministic, which is
 * harmless: a token's result does not depend on its position in a tile. */

/* Replaces the counts with their exclusive prefix sum, and writes the tiles. Spare tiles get a
 * length of 0. */
INLINE void assign_tiles(const struct params *p, local uint *counts, global uint *table)
{
    uint tile = 0;
    uint position = 0;
    for (uint expert = 0; expert <= p->experts; expert++) {
        const uint end = position + counts[expert];
        counts[expert] = position;
        for (; position < end; position = min(position + p->run_length, end))
            vstore3((uint3) (expert, position, min(end - position, p->run_length)), tile++, table);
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
    for (uint token = thread; token < p->tokens; token += THREADS)
        atomic_inc(&counts[expert_of(p, ids, token)]);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (thread == 0)
        assign_tiles(p, counts, table);
    barrier(CLK_LOCAL_MEM_FENCE);
    for (uint token = thread; token < p->tokens; token += THREADS)
        table[ROUTE_WORDS * p->tiles + atomic_inc(&counts[expert_of(p, ids, token)])] = token;
}
