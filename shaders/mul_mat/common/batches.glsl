// A batch's place among the others, and its expert.

uvec2 batch_indices(uint batch)
{
    return BATCH == BATCH_NONE ? uvec2(0) : uvec2(batch % args.batch2, batch / args.batch2);
}

uint ranked_expert; // see fused/rank.glsl

Words ids_of_token(uint token) { return Words(args.ids + uint64_t(token) * args.repeat3 * 4); }

uint expert_of(uint batch)
{
    const uvec2 at = batch_indices(batch);
    return RANKED_LOGITS != 0 ? ranked_expert : ids_of_token(at.y).at[at.x];
}

// True where the result is zeros, because the expert does not exist.
bool is_invalid_expert(uint batch)
{
    return BATCH == BATCH_EXPERTS && expert_of(batch) >= args.experts;
}

// An expert that does not exist reads the last one's weights.
uint clamped_expert(uint batch) { return min(expert_of(batch), args.experts - 1); }
