/* From scores to logits and weights, for softmax and attention. */

INLINE float alibi_slope(const struct logits *p, uint head)
{
    return exp2(p->alibi_step * (head < p->alibi_heads ? head + 1 : head - p->alibi_heads + 0.5f));
}

INLINE float sink_of(const struct logits *p, global const float *sinks, uint head)
{
    return p->sinks.type == ABSENT ? -INFINITY : sinks[index_of(p->sinks.offset) + head];
}

/* A score that is masked may be anything. */
INLINE float logit_of(const struct logits *p, float score, float slope, float mask)
{
    score *= p->scale;
    if (p->soft_cap != 0)
        score = p->soft_cap * tanh(score / p->soft_cap);
    return mask == -INFINITY ? -INFINITY : score + slope * mask;
}

/* Also where `largest` is -infinity. */
INLINE float weight_of(float logit, float largest)
{
    return logit == -INFINITY ? 0 : exp(logit - largest);
}
