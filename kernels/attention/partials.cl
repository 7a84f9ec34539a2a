/* Scratch between attention.cl and merge.cl. For each row of dst and each split of the cache, it
 * has the normalised result in `quads` quads, and one more with the largest logit and the sum of
 * the weights. */

INLINE uint partial_at(const struct attention_params *p, uint4 place, uint split)
{
    const uint quads = p->dst.length[0] / 4;
    const uint row = (place.s3 * p->dst.length[2] + place.s2) * p->dst.length[1] + place.s1;
    return (row * p->splits + split) * (quads + 1);
}
