// The mainloop for few rows. Each warp feeds its own blocks straight from memory to the tensor
// cores, with no barrier. It fetches the next keys or values as soon as their registers are free.
//
// A window's first tile is never skipped, so that its loads can go out before the mask is known.

uint own_first_key(uint kv_tile) { return first_key_of(kv_tile * WARPS_KV + warp); }

void fetch_own_keys(uint kv_tile)
{
    EACH(task, K_TASKS) fetch_keys(task, task, own_first_key(kv_tile));
}

void fetch_own_values(uint kv_tile)
{
    EACH(task, V_TASKS) fetch_values(K_TASKS + task, task, own_first_key(kv_tile));
}

void keep_decoded(uint task) { EACH(i, TASK_PIECES) pieces[task * TASK_PIECES + i] = decoded[i]; }

// Takes the tile that has been fetched, and fetches `next` if there is one.
void take_tile(Block block, uint kv_tile, uint next, bool has_next)
{
    EACH(task, K_TASKS) {
        decode_keys(task, task, block);
        keep_decoded(task);
    }
    build_query_fragments(); // not kept, as their rows beyond the tile would take registers
    multiply_keys();
    scale_logits();
    if (has_next)
        fetch_own_keys(next);
    if (block.uses_mask != 0)
        apply_mask(own_first_key(kv_tile));
    // Fragments that pass through shared memory need barriers, which on lavapipe all must reach.
    if (!DIRECT || subgroupBallot(weights_overflow()).x != 0)
        update_bases();
    compute_weights();
    EACH(task, V_TASKS) {
        decode_values(K_TASKS + task, task, block);
        keep_decoded(K_TASKS + task);
    }
    add_values();
    if (has_next)
        fetch_own_values(next);
}

void attend_directly(uint first_tile, uint count, uint tiles)
{
    uint i = 0, visit = 0;
    [[dont_unroll]] do {
        const uint next = visits[visit++];
        take_tile(blocks[i * WARPS_KV + warp], first_tile + i, first_tile + next,
                  first_tile + next < tiles);
        i = next;
    } while (i < count);
}
