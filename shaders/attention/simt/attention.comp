#version 460
// Flash attention in f32, for any device. A workgroup keeps its TILE_Q queries in shared memory,
// and takes one key per thread at a time. Keys and values go straight from memory to registers, and
// each is used for many rows there. Threads cooperate in quads, as no subgroup is smaller.
//
// For each tile of keys:
// 1. A thread reads its key's column of the mask. A tile that no row sees is skipped.
// 2. A quad multiplies four keys by all rows; each lane takes every fourth octet of channels.
// 3. A quad turns one row's logits into weights, and updates its running maximum and sum.
// 4. A thread adds up one octet of the values for SUBTILE_Q rows. Any further threads slice the
//    keys, and the epilogue adds the slices.
//
// Every row goes through the same operations in the same order, and a key that it does not see
// adds an exact zero. Its bits therefore do not depend on its neighbours in the tile.
#include "attention/common/prelude.glsl"
#include "common/threads.glsl"
#include "attention/common/tile.glsl"

#define TILE_KV THREADS
#define THREAD_ROWS SUBTILE_Q

const uint K_OCTETS = AT_LEAST_1(DK / 8), V_OCTETS = AT_LEAST_1(TILE_DV / 8);
const uint KEY_QUADS = AT_LEAST_1(TILE_KV / 4);
const uint ROW_GROUPS = AT_LEAST_1(TILE_Q / THREAD_ROWS);
const uint SLICES = AT_LEAST_1(THREADS / V_OCTETS / ROW_GROUPS);

// Few rows leave the kernel bound by memory, and leave registers for more loads in flight.
const uint UNROLL = AT_LEAST_1(16 / (TILE_Q > 4 ? TILE_Q : 4));
const uint K_UNROLL = 32 * UNROLL < DK ? UNROLL : AT_LEAST_1(CEIL_DIV(DK, 32));
const uint V_UNROLL = KEY_QUADS % (UNROLL * SLICES) == 0 ? UNROLL : 1;

// The pool holds the queries and then the logits, in rows padded against bank conflicts. The
// epilogue reuses it for an octet from each thread.
const uint LOGITS_AT = TILE_Q * 2 * K_OCTETS, LOGITS_STRIDE = KEY_QUADS + 4;
const uint POOL = LOGITS_AT + TILE_Q * LOGITS_STRIDE;
shared vec4 pool[POOL > 2 * THREADS ? POOL : 2 * THREADS];
shared uvec4 key_is_seen[KEY_QUADS];
shared float rescales[TILE_Q];
shared vec2 row_totals[TILE_Q];
// The latest tile that some row sees, counted from 1. Tiles alternate between the two, so that a
// thread that runs ahead does not overwrite what others have yet to read.
shared uint seen_tile[2];

uint thread, lane;
float maximum = LOWEST, sum = 0; // of the quad's row; `sum` is this lane's share
Octet acc[THREAD_ROWS];

uint logits_at(uint row, uint key_quad) { return LOGITS_AT + row * LOGITS_STRIDE + key_quad; }
uint value_octet() { return thread % V_OCTETS; }
uint row_group() { return thread / V_OCTETS % ROW_GROUPS; }
uint slice() { return thread / V_OCTETS / ROW_GROUPS; }

void load_queries()
{
    for (uint i = thread; i < TILE_Q * K_OCTETS; i += THREADS) {
        const Octet query = decode_octet(Q_TYPE, fetch_query(tile_row(i / K_OCTETS), i % K_OCTETS));
        pool[2 * i] = query.low * args.scale;
        pool[2 * i + 1] = query.high * args.scale;
    }
}

// Leaves the mask where the logits will be. Returns whether any row sees any key of the tile.
bool load_mask(uint first_key, uint iteration)
{
    bool seen = false;
    EACH(row, TILE_Q) {
        const float mask = mask_at(tile_row(row).query, first_key + thread);
        pool[logits_at(row, thread / 4)][lane] = mask;
        seen = seen || !is_masked(mask);
    }
    key_is_seen[thread / 4][lane] = uint(seen);
    if (seen)
        atomicMax(seen_tile[iteration % 2], iteration + 1);
    barrier();
    return seen_tile[iteration % 2] == iteration + 1;
}

// Gives lane i the quad's total of element i.
float transposed_sum(vec4 parts)
{
    const bool odd = (lane & 1) != 0, upper = (lane & 2) != 0;
    const vec2 pair =
        (odd ? parts.yw : parts.xz) + subgroupShuffleXor(odd ? parts.xz : parts.yw, 1);
    return (upper ? pair.y : pair.x) + subgroupShuffleXor(upper ? pair.x : pair.y, 2);
}

void compute_logits(uint first_key)
{
    vec4 dots[TILE_Q];
    EACH(row, TILE_Q) dots[row] = vec4(0);
    [[dont_unroll]] for (uint first = 0; first < K_OCTETS; first += 4 * K_UNROLL) {
        RawOctet raw[K_UNROLL][4];
        EACH(i, K_UNROLL) EACH(key, 4)
            raw[i][key] = fetch_key(first_key + thread - lane + key, 0,
                                    clamped_octet(first + 4 * i + lane, DK, 32 * K_UNROLL));
        EACH(i, K_UNROLL) {
            const uint octet = first + 4 * i + lane;
            if (DK % (32 * K_UNROLL) == 0 || octet < K_OCTETS) EACH(part, 2) {
                mat4 keys;
                EACH(key, 4) keys[key] = decode_half_of(K_TYPE, raw[i][key], part);
                keys = transpose(keys);
                EACH(row, TILE_Q) {
                    const vec4 query = pool[2 * (row * K_OCTETS + octet) + part];
                    EACH(c, 4) dots[row] = fma(keys[c], vec4(query[c]), dots[row]);
                }
            }
        }
    }
    EACH(row, TILE_Q) {
        const float mask = pool[logits_at(row, thread / 4)][lane];
        precise const float logit = fma(mask, mask_factor(tile_row(row).head),
                                        soft_capped(transposed_sum(dots[row]) * LOG2_E));
        pool[logits_at(row, thread / 4)][lane] = is_masked(mask) ? mask : logit;
    }
}

void compute_weights(uint row)
{
    vec4 maxima = vec4(maximum);
    EACH(i, KEY_QUADS / 4) maxima = max(maxima, pool[logits_at(row, 4 * i + lane)]);
    const float before = maximum;
    maximum = max(max(maxima.x, maxima.y), max(maxima.z, maxima.w));
    EACH(bit, 2) maximum = max(maximum, subgroupShuffleXor(maximum, 1 << bit));

    vec4 sums = vec4(0);
    EACH(i, KEY_QUADS / 4) {
        const vec4 weights = exp2(pool[logits_at(row, 4 * i + lane)] - maximum);
        pool[logits_at(row, 4 * i + lane)] = weights;
        sums += weights;
    }
    const float rescale = maximum == before ? 1 : exp2(before - maximum);
    sum = fma(sum, rescale, sums.x + sums.y + (sums.z + sums.w));
    if (lane == 0)
        rescales[row] = rescale;
}

// The value of a key that no row sees is replaced by zeros: it may be NaN, and 0 * NaN is NaN.
void add_key_quad(uint key_quad, RawOctet raw[4])
{
    const uvec4 seen = key_is_seen[key_quad];
    Octet values[4];
    EACH(key, 4) values[key] = decode_octet(V_TYPE, kept_if(seen[key] != 0, raw[key]));
    EACH(i, THREAD_ROWS) {
        const vec4 weights = pool[logits_at(row_group() * THREAD_ROWS + i, key_quad)];
        EACH(key, 4) {
            acc[i].low = fma(values[key].low, vec4(weights[key]), acc[i].low);
            acc[i].high = fma(values[key].high, vec4(weights[key]), acc[i].high);
        }
    }
}

void add_values(uint first_key)
{
    EACH(i, THREAD_ROWS) {
        acc[i].low *= rescales[row_group() * THREAD_ROWS + i];
        acc[i].high *= rescales[row_group() * THREAD_ROWS + i];
    }
    const uint octet = clamped_octet(tile.first_channel / 8 + value_octet(), DV, TILE_DV);
    [[dont_unroll]] for (uint first = slice(); first < KEY_QUADS; first += V_UNROLL * SLICES) {
        RawOctet raw[V_UNROLL][4];
        EACH(i, V_UNROLL) EACH(key, 4)
            raw[i][key] = fetch_value(first_key + 4 * (first + i * SLICES) + key, 0, octet);
        EACH(i, V_UNROLL) add_key_quad(first + i * SLICES, raw[i]);
    }
}

void epilogue()
{
    EACH(bit, 2) sum += subgroupShuffleXor(sum, 1 << bit);
    if (thread / 4 < TILE_Q && lane == 0)
        row_totals[thread / 4] = vec2(maximum, sum);
    [[dont_unroll]] for (uint i = 0; i < THREAD_ROWS; i++) {
        barrier();
        EACH(picked, THREAD_ROWS) if (picked == i) {
            pool[2 * thread] = acc[picked].low;
            pool[2 * thread + 1] = acc[picked].high;
        }
        barrier();
        for (uint at = thread; at < 2 * V_OCTETS * ROW_GROUPS; at += THREADS) {
            vec4 sums = vec4(0);
            EACH(s, SLICES) sums += pool[at + s * 2 * V_OCTETS * ROW_GROUPS];
            const uint row = at / (2 * V_OCTETS) * THREAD_ROWS + i;
            const uint channel = at % (2 * V_OCTETS) * 4;
            if (row_exists(row))
                store_output(begin_output(row, row_totals[row].x, row_totals[row].y, channel == 0),
                             channel, sums);
        }
    }
}

void main()
{
    if (!find_tile())
        return;
    thread = number_threads();
    lane = thread % 4;
    if (thread < 2)
        seen_tile[thread] = 0;
    barrier();
    load_queries();
    EACH(i, THREAD_ROWS) acc[i] = Octet(vec4(0), vec4(0));

    for (uint iteration = 0;; iteration++) {
        const uint first_key = (iteration * split_count() + tile.split) * TILE_KV;
        if (first_key >= args.kv)
            break;
        if (!load_mask(first_key, iteration))
            continue;
        compute_logits(first_key);
        barrier();
        if (thread / 4 < TILE_Q)
            compute_weights(thread / 4);
        barrier();
        if (slice() < SLICES)
            add_values(first_key);
        barrier();
    }
    epilogue();
}
