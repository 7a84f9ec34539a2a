/* Flash attention in f32. A workgroup takes ROWS queries that share a head of the cache (heads of
 * one group first, then tokens), one split of the keys, and up to 4 * KEYS channels of the values.
 * It goes through the keys in tiles, and the threads are dealt anew for each step:
 *
 *   mask     ROW_LANES threads for each query, whose keys alternate
 *   scores   four threads for two keys, whose quads of channels alternate; all the queries
 *   softmax  as for the mask, online: sums are rescaled whenever the largest logit rises
 *   values   a thread for each quad of channels, in slices that split the keys; all the queries
 *
 * So neighbouring threads load neighbouring bytes, and each key and value is loaded once, straight
 * into registers. Keys that no query sees are skipped, and so are the values of such a tile. Every
 * thread reaches every barrier all the same. */

#define KEYS (THREADS / ATTENTION_KEY_THREADS)
#define ROW_LANES (THREADS / ROWS)
#define LANE_KEYS (KEYS / ROW_LANES)
#define V_LANES (V_QUADS < KEYS ? V_QUADS : KEYS) /* V_QUADS is DV / 4, up to a power of 2 */
#define V_SLICES (THREADS / V_LANES)
#define V_PARTS ((DV / 4 + V_LANES - 1) / V_LANES)

#define EACH_ROW(row) UNROLL for (uint row = 0; row < ROWS; row++)
#define EACH_LANE_KEY(i) UNROLL for (uint i = 0; i < LANE_KEYS; i++)

/* The host's local_bytes_of() follows this. A compiler may widen a load past the end of a member,
 * and in this order Oclgrind does not take that for a race. */
struct shared {
    uchar visible[KEYS][ROWS];
    float peaks[ROWS]; /* the largest logit of the tile; at the end, of all */
    float rescales[ROWS];
    float weights[KEYS][ROWS];
    float4 queries[ROWS][DK / 4];
    /* The four threads' shares of each score. At the end, the sums of the value slices. */
    float shares[ROWS][4 * KEYS];
    float lane_values[ROWS][ROW_LANES]; /* each lane's largest logit; at the end, its total */
};

struct work {
    uint first_row, first_head, batch; /* of the queries */
    uint split, end;                   /* of the keys */
    uint first_quad;                   /* of the values' channels */
    index_t keys, values;
};

/* One query's softmax, in one of its lanes. */
struct softmax {
    float largest, slope;
    float2 total;
    index_t mask_row;
    float logits[LANE_KEYS]; /* the mask, until the scores are there */
};

/* Sums of weighted values. `recent` gathers a tile, and keeps what `all` rounds off. */
struct sums {
    float4 all[ROWS], recent[ROWS];
};

/* Returns the remainder. */
INLINE uint take_digit(uint *number, uint base)
{
    const uint rest = *number / base, digit = *number - rest * base;
    *number = rest;
    return digit;
}

INLINE void find_work(const struct attention_params *p, struct work *work)
{
    uint group = p->grid.first_group + get_group_id(0);
    work->first_quad = take_digit(&group, V_PARTS) * V_LANES;
    work->first_row = take_digit(&group, p->row_tiles) * ROWS;
    work->split = take_digit(&group, p->splits);
    work->first_head = take_digit(&group, p->q.length[2] / p->group_heads) * p->group_heads;
    work->batch = group;
    work->end = min((work->split + 1) * p->split_keys, p->k.length[1]);
    const uint4 head = (uint4) (0, 0, work->first_head / (p->q.length[2] / p->k.length[2]),
                                work->batch / (p->q.length[3] / p->k.length[3]));
    work->keys = offset_of(&p->k, head);
    work->values = offset_of(&p->v, head);
}

INLINE bool is_query(const struct attention_params *p, const struct work *work, uint row)
{
    return work->first_row + row < p->group_heads * p->q.length[1];
}

/* Rows past the last query repeat it. */
INLINE uint4 query_place(const struct attention_params *p, const struct work *work, uint row)
{
    uint token = min(work->first_row + row, p->group_heads * p->q.length[1] - 1);
    const uint head = work->first_head + take_digit(&token, p->group_heads);
    return (uint4) (0, token, head, work->batch);
}

INLINE void load_mask(const struct attention_params *p, const struct work *work,
                      global const void *mask, uint tile, struct softmax *softmax,
                      local struct shared *shared)
{
    const uint row = get_local_id(0) / ROW_LANES, lane = get_local_id(0) % ROW_LANES;
    EACH_LANE_KEY(i) {
        const uint key = i * ROW_LANES + lane;
        float value = tile + key < work->end ? 0 : -INFINITY;
        if (value == 0 && p->logits.mask.type != ABSENT)
            value = load_element(mask, &p->logits.mask, softmax->mask_row, tile + key);
        softmax->logits[i] = value;
        shared->visible[key][row] = value != -INFINITY;
    }
}

INLINE index_t cache_row(const struct tensor *cache, index_t head, const struct work *work,
                         uint key)
{
    return head + (index_t) min(key, work->end - 1) * cache->stride[1];
}

INLINE float add_dot(float sum, float4 a, float4 b)
{
    return mad(a.s3, b.s3, mad(a.s2, b.s2, mad(a.s1, b.s1, mad(a.s0, b.s0, sum))));
}

INLINE void multiply_keys(const struct attention_params *p, const struct work *work,
                          global const void *k, uint tile, local struct shared *shared)
{
    const uint lane = get_local_id(0) % 4, key = get_local_id(0) / 4, other = key + KEYS / 2;
    uint visible = 0;
    EACH_ROW(row)
        visible |= shared->visible[key][row] | shared->visible[other][row];
    float2 scores[ROWS];
    EACH_ROW(row)
        scores[row] = 0;
    if (visible) {
        const index_t first = cache_row(&p->k, work->keys, work, tile + key);
        const index_t second = cache_row(&p->k, work->keys, work, tile + other);
        UNROLL_BY_4 for (uint quad = lane; quad < DK / 4; quad += 4) {
            const float4 a = load_any_quad(k, &p->k, first, 4 * quad, 4);
            const float4 b = load_any_quad(k, &p->k, second, 4 * quad, 4);
            EACH_ROW(row) {
                const float4 query = shared->queries[row][quad];
                scores[row] =
                    (float2) (add_dot(scores[row].s0, query, a), add_dot(scores[row].s1, query, b));
            }
        }
    }
    EACH_ROW(row) {
        shared->shares[row][4 * key + lane] = scores[row].s0;
        shared->shares[row][4 * other + lane] = scores[row].s1;
    }
}

INLINE void find_logits(const struct attention_params *p, struct softmax *softmax,
                        local struct shared *shared)
{
    const uint row = get_local_id(0) / ROW_LANES, lane = get_local_id(0) % ROW_LANES;
    float largest = -INFINITY;
    EACH_LANE_KEY(i) {
        const float score = sum_of(vload4(i * ROW_LANES + lane, shared->shares[row]));
        softmax->logits[i] = logit_of(&p->logits, score, softmax->slope, softmax->logits[i]);
        largest = fmax(largest, softmax->logits[i]);
    }
    shared->lane_values[row][lane] = largest;
}

INLINE void find_weights(struct softmax *softmax, local struct shared *shared)
{
    const uint row = get_local_id(0) / ROW_LANES, lane = get_local_id(0) % ROW_LANES;
    float peak = -INFINITY;
    UNROLL for (uint i = 0; i < ROW_LANES; i++)
        peak = fmax(peak, shared->lane_values[row][i]);
    const float rescale = peak > softmax->largest ? weight_of(softmax->largest, peak) : 1;
    softmax->largest = fmax(softmax->largest, peak);
    float total = 0;
    EACH_LANE_KEY(i) {
        const float weight = weight_of(softmax->logits[i], softmax->largest);
        shared->weights[i * ROW_LANES + lane][row] = weight;
        total += weight;
    }
    softmax->total = add_term(softmax->total * rescale, total);
    if (lane == 0) {
        shared->rescales[row] = rescale;
        shared->peaks[row] = peak;
    }
}

/* A query that sees none of the tile keeps its bits, whatever the other queries see. */
INLINE void add_values(const struct attention_params *p, const struct work *work,
                       global const void *v, uint tile, struct sums *sums,
                       local struct shared *shared)
{
    const uint quad = work->first_quad + get_local_id(0) % V_LANES;
    bool visible = false;
    EACH_ROW(row)
        visible |= shared->peaks[row] != -INFINITY;
    if (!visible || quad >= DV / 4)
        return;
    EACH_ROW(row) {
        sums->all[row] *= shared->rescales[row];
        sums->recent[row] *= shared->rescales[row];
    }
    UNROLL_BY_4 for (uint key = get_local_id(0) / V_LANES; key < KEYS; key += V_SLICES) {
        const index_t start = cache_row(&p->v, work->values, work, tile + key);
        const float4 loaded = load_any_quad(v, &p->v, start, 4 * quad, 4);
        /* A value that is masked may be NaN. */
        uint weighted = 0;
        EACH_ROW(row)
            weighted |= as_uint(shared->weights[key][row]);
        const float4 value = weighted ? loaded : 0;
        EACH_ROW(row)
            sums->recent[row] = mad(shared->weights[key][row], value, sums->recent[row]);
    }
    EACH_ROW(row) {
        if (shared->peaks[row] == -INFINITY)
            continue;
        const float4 all = sums->all[row] + sums->recent[row];
        sums->recent[row] -= all - sums->all[row];
        sums->all[row] = all;
    }
}

/* `shares` has room for the sums of half the threads, so the other half adds to them there. */
INLINE void gather_sums(const struct softmax *softmax, const struct sums *sums,
                        local struct shared *shared)
{
    const uint thread = get_local_id(0);
    shared->lane_values[thread / ROW_LANES][thread % ROW_LANES] = softmax->total.s0;
    if (thread >= KEYS) {
        EACH_ROW(row)
            vstore4(sums->all[row], thread - KEYS, shared->shares[row]);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    if (thread % ROW_LANES == 0)
        shared->peaks[thread / ROW_LANES] = softmax->largest;
    if (thread < KEYS) {
        EACH_ROW(row)
            vstore4(vload4(thread, shared->shares[row]) + sums->all[row], thread,
                    shared->shares[row]);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
}

INLINE void store_results(const struct attention_params *p, const struct work *work,
                          global float *dst, global float4 *partials, local struct shared *shared)
{
    const uint row = get_local_id(0) / ROW_LANES, lane = get_local_id(0) % ROW_LANES;
    if (!is_query(p, work, row))
        return;
    const uint4 place = query_place(p, work, row);
    const uint partial = partial_at(p, place, work->split);
    float total = 0;
    for (uint i = 0; i < ROW_LANES; i++)
        total += shared->lane_values[row][i];
    for (uint i = lane; i < V_LANES && work->first_quad + i < DV / 4; i += ROW_LANES) {
        const uint quad = work->first_quad + i;
        float4 sum = 0;
        for (uint slice = 0; slice < V_SLICES / 2; slice++)
            sum += vload4(slice * V_LANES + i, shared->shares[row]);
        sum = total == 0 ? 0 : sum / total;
        if (p->splits == 1)
            store_quad(dst, &p->dst, offset_of(&p->dst, place), 4 * quad, 4, sum);
        else
            partials[partial + quad] = sum;
    }
    if (p->splits > 1 && lane == 0 && work->first_quad == 0)
        partials[partial + DV / 4] = (float4) (shared->peaks[row], total, 0, 0);
}

KERNEL attention(struct attention_params p, global float *dst, global const void *q,
                 global const void *k, global const void *v, global const void *mask,
                 global const float *sinks, global float4 *partials)
{
    local struct shared shared;
    /* As constants, these leave the inner loops with one kind of load. */
    p.k.type = K_TYPE, p.k.length[0] = DK, p.k.aligned = ALIGNED;
    p.v.type = V_TYPE, p.v.length[0] = DV, p.v.aligned = ALIGNED;
    struct work work;
    find_work(&p, &work);

    const uint row = get_local_id(0) / ROW_LANES, lane = get_local_id(0) % ROW_LANES;
    const uint4 place = query_place(&p, &work, row);
    for (uint quad = lane; quad < DK / 4; quad += ROW_LANES)
        shared.queries[row][quad] = load_quad(q, &p.q, offset_of(&p.q, place), 4 * quad, 4);

    /* The sink is the first logit of the first split. */
    struct softmax softmax;
    softmax.largest = work.split == 0 ? sink_of(&p.logits, sinks, place.s2) : -INFINITY;
    softmax.total = (float2) (lane == 0 ? weight_of(softmax.largest, softmax.largest) : 0, 0);
    softmax.slope = alibi_slope(&p.logits, place.s2);
    softmax.mask_row = repeated_offset(&p.logits.mask, place);
    struct sums sums;
    EACH_ROW(i)
        sums.all[i] = sums.recent[i] = 0;

    uint tile = work.split * p.split_keys;
    do {
        load_mask(&p, &work, mask, tile, &softmax, &shared);
        barrier(CLK_LOCAL_MEM_FENCE);
        multiply_keys(&p, &work, k, tile, &shared);
        barrier(CLK_LOCAL_MEM_FENCE);
        find_logits(&p, &softmax, &shared);
        barrier(CLK_LOCAL_MEM_FENCE);
        find_weights(&softmax, &shared);
        barrier(CLK_LOCAL_MEM_FENCE);
        add_values(&p, &work, v, tile, &sums, &shared);
        tile += KEYS;
    } while (tile < work.end);
    gather_sums(&softmax, &sums, &shared);
    store_results(&p, &work, dst, partials, &shared);
}
