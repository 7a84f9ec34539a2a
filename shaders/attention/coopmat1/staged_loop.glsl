// The mainloop for many rows. The warps share each block: together they fetch it into registers,
// and store it in one of two buffers in fragment order, a step before its use.
//
// A step multiplies the keys of one block, and the values of the block before. The products thus
// overlap with that earlier block's softmax, although a barrier keeps the warps in lockstep.

const uint SLOTS = CEIL_DIV(TASKS, SUBGROUPS);

// The latest step in which a weight would overflow. Steps alternate between the two, so that a warp
// that runs ahead does not overwrite what others have yet to read.
shared uint overflow_step[2];

// A block of the window, or a masked one past its end.
struct Visit {
    uint first_key;
    Block block;
};

Visit visit_at(uint i, uint first_block, uint count)
{
    const uint block = visits[i];
    return Visit(block < count ? first_key_of(first_block + block) : args.kv, blocks[block]);
}

// Whether a warp's task in this slot is below `end`. Mostly that is known at compile time.
bool task_is_below(uint slot, uint end)
{
    return (slot + 1) * SUBGROUPS <= end ||
           (slot * SUBGROUPS < end && slot * SUBGROUPS + warp < end);
}

void fetch_staged(Visit keys, Visit values)
{
    EACH(slot, SLOTS) {
        const uint task = slot * SUBGROUPS + warp;
        const bool is_one_kind = (slot + 1) * SUBGROUPS <= K_TASKS ||
                                 (slot * SUBGROUPS >= K_TASKS && (slot + 1) * SUBGROUPS <= TASKS);
        if (K_TYPE == V_TYPE && !is_one_kind)
            fetch_either(slot, min(task, TASKS - 1), keys.first_key, values.first_key);
        else if (task_is_below(slot, K_TASKS))
            fetch_keys(slot, task, keys.first_key);
        else if (task_is_below(slot, TASKS))
            fetch_values(slot, task - K_TASKS, values.first_key);
    }
}

// Into the buffer that is not being read.
void store_decoded(uint task, uint at)
{
    EACH(i, TASK_PIECES)
        buffers[BUFFER_VECS - buffer_at + (task * TASK_PIECES + i) * SUBGROUP + at] = decoded[i];
}

void stage(Visit keys, Visit values)
{
    EACH(slot, SLOTS) {
        const uint task = slot * SUBGROUPS + warp;
        if (task_is_below(slot, K_TASKS)) {
            decode_keys(slot, task, keys.block);
            store_decoded(task, lane);
        } else if (task_is_below(slot, TASKS)) {
            decode_values(slot, task - K_TASKS, values.block);
            store_decoded(task, value_slot(value_line(), value_quad_lane()));
        }
    }
}

void swap_buffers()
{
    barrier();
    buffer_at = BUFFER_VECS - buffer_at;
}

// Multiplies the keys of `current`. Returns true if a warp must update its bases before the next.
bool take_step(uint step, Visit current, Visit next, Visit after_next)
{
    compute_weights();
    multiply_keys();
    add_values();
    scale_logits();
    bool overflows = weights_overflow();
    // Past the end this fetches the last key again. A branch around the loads would wait for them.
    stage(next, current);
    fetch_staged(after_next, next);
    if (current.block.uses_mask != 0) {
        apply_mask(current.first_key);
        overflows = weights_overflow();
    }
    if (overflows)
        atomicStore(overflow_step[step % 2], step, gl_ScopeWorkgroup, 0, 0);
    swap_buffers();
    return overflow_step[step % 2] == step;
}

void attend_staged(uint first_block, uint count)
{
    const Visit none = Visit(args.kv, Block(0, 1));
    Visit current = visit_at(0, first_block, count), next = visit_at(1, first_block, count);
    fetch_staged(current, none);
    stage(current, none);
    fetch_staged(next, current);
    EACH(row, ROWS) EACH(n, KEY_MMAS) logits[row][n] = vec2(MINUS_INFINITY);
    if (gl_LocalInvocationID.x < 2)
        overflow_step[gl_LocalInvocationID.x] = ~0u;
    swap_buffers();

    // With the rescaling inside the inner loop, NVIDIA's compiler copies most accumulators twice in
    // each step, whether or not it takes the branch.
    uint step = 0;
    bool done, overflows;
    [[dont_unroll]] do {
        [[dont_unroll]] do {
            const Visit after_next = visit_at(step + 2, first_block, count);
            overflows = take_step(step++, current, next, after_next);
            done = current.first_key == args.kv;
            current = next;
            next = after_next;
        } while (!done && !overflows);
        update_bases();
    } while (!done);
}
