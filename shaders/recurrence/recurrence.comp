#version 460
// ssm_scan and gated_delta_net. A group of ROW_THREADS threads keeps one row of the state in
// registers through all the tokens, UNROLL quads to a thread. The state is read once and written
// once, and rows never communicate.
//
// The tokens are a dependent chain, so its latency is what counts. The next token's operands are
// loaded while this one's are used. And a token takes one reduction, since the delta rule's y is
// dot(s + k * update, q) = dot(s, q) + dot(k, q) * update.
#extension GL_KHR_shader_subgroup_shuffle : require
#include "node/prelude.glsl"
#include "recurrence/interface.h"
#include "node/group_reduce.glsl"

FOR_EACH_RECURRENCE_CONSTANT(DECLARE)

#define ARGUMENTS Params params;
#include "common/entry_point.glsl"

const uint VALUES = 0, KEYS = 1, QUERIES = 2, STEPS = 3, DECAY = 4; // the sources

// This thread's part of the row of the state, and of the operands of two tokens.
const uint NOW = 0, NEXT = 1;
vec4 s[UNROLL], key[2][UNROLL], query[2][UNROLL], log_decay[2][UNROLL];
float value[2], step_size[2];

uint64_t addresses[TOKEN_SOURCES]; // of this row's part of the token to load

// The first element of this thread's quad `i`.
uint quad_start(uint i) { return 4 * (i * ROW_THREADS + local_thread() % ROW_THREADS); }

float load_float(uint64_t address, uint index) { return uintBitsToFloat(Words(address).at[index]); }

// Zeros past the row's end.
vec4 load_quad(uint64_t row, uint i)
{
    const uint start = quad_start(i);
    vec4 x = vec4(0);
    if (ALIGNED != 0) {
        if (4 * (i + 1) * ROW_THREADS <= DK || start < DK)
            x = uintBitsToFloat(Words4(row).at[start / 4]);
    } else {
        EACH(j, 4) x[j] = start + j < DK ? load_float(row, start + j) : 0;
    }
    return x;
}

void store_quad(uint64_t row, uint i, vec4 x)
{
    const uint start = quad_start(i);
    if (ALIGNED != 0 && start < DK)
        OutWords4(row).at[start / 4] = floatBitsToUint(x);
    EACH(j, 4) {
        if (ALIGNED == 0 && start + j < DK)
            OutFloats(row).at[start + j] = x[j];
    }
}

void load_next_token(bool is_first)
{
    // A scan's A is the same for all tokens.
    const bool new_decay = OPCODE != SSM_SCAN || is_first;
    value[NEXT] = load_float(addresses[VALUES], 0);
    step_size[NEXT] = load_float(addresses[STEPS], 0);
    if (new_decay && DECAYS == 1)
        log_decay[NEXT][0].x = load_float(addresses[DECAY], 0);
    EACH(i, UNROLL) {
        key[NEXT][i] = load_quad(addresses[KEYS], i);
        query[NEXT][i] = load_quad(addresses[QUERIES], i);
        if (new_decay && DECAYS != 1)
            log_decay[NEXT][i] = load_quad(addresses[DECAY], i);
    }
    EACH(i, TOKEN_SOURCES) addresses[i] += params.source[i].token_stride;
}

void take_next_token()
{
    value[NOW] = value[NEXT];
    step_size[NOW] = step_size[NEXT];
    EACH(i, UNROLL) {
        key[NOW][i] = key[NEXT][i];
        query[NOW][i] = query[NEXT][i];
        log_decay[NOW][i] = log_decay[NEXT][i];
    }
}

// Updates the row, and returns its y.
float advance(uint reduction)
{
    const bool scan = OPCODE == SSM_SCAN;
    const float step = scan ? softplus(step_size[NOW]) : step_size[NOW];
    const float rate = scan ? step : 1;
    precise vec4 decay = vec4(accurate_exp(log_decay[NOW][0].x * rate));
    precise float update = step * value[NOW];
    precise vec4 sq = vec4(0), sk = vec4(0), kq = vec4(0);
    EACH(i, UNROLL) {
        if (DECAYS != 1)
            EACH(j, 4) decay[j] = accurate_exp(log_decay[NOW][i][j] * rate);
        s[i] *= decay;
        if (scan) {
            s[i] = fma(key[NOW][i], vec4(update), s[i]);
        } else {
            sk = fma(s[i], key[NOW][i], sk);
            kq = fma(key[NOW][i], query[NOW][i], kq);
        }
        sq = fma(s[i], query[NOW][i], sq);
    }
    const vec3 dots = reduce_row(vec3(sum_of(sq), sum_of(sk), sum_of(kq)), false, reduction);
    if (scan)
        return dots.x;
    update = step * (value[NOW] - dots.y);
    EACH(i, UNROLL) s[i] = fma(key[NOW][i], vec4(update), s[i]);
    precise const float y = fma(dots.z, update, dots.x) * params.scale;
    return y;
}

void main()
{
    // Surplus thread groups repeat the last row, and store nothing.
    const bool stores = row_index() < params.rows;
    const uint row = min(row_index(), params.rows - 1);
    const uint sequence = row / (DV * HEADS), own = row % (DV * HEADS), head = own / DV;
    const uint key_head = OPCODE == SSM_SCAN ? head / (HEADS / KEY_HEADS) : head % KEY_HEADS;
    const uint64_t first_token = uint64_t(sequence) * params.tokens;
    EACH(i, TOKEN_SOURCES) {
        const TokenSource source = params.source[i];
        addresses[i] = source.address + first_token * source.token_stride +
                  uint64_t(i == KEYS || i == QUERIES ? key_head : head) * source.head_stride;
    }
    addresses[VALUES] += own % DV * 4;

    load_next_token(true);
    const uint slot = params.ids != 0 ? Words(params.ids).at[sequence] : sequence;
    const uint64_t state = params.states + (uint64_t(slot) * (DV * HEADS) + own) * (DK * 4);
    EACH(i, UNROLL) s[i] = slot < params.slots && stores ? load_quad(state, i) : vec4(0);

    uint64_t y = params.y + (first_token * (DV * HEADS) + own) * 4;
    for (uint t = 0; t < params.tokens; t++, y += DV * HEADS * 4) {
        take_next_token();
        if (t + 1 < params.tokens)
            load_next_token(false);
        // With two buffers in turn, a reduction through shared memory needs no further barrier.
        const float result = advance(t % 2);
        if (stores && local_thread() % ROW_THREADS == 0)
            OutFloats(y).at[0] = result;
    }
    EACH(i, UNROLL) {
        if (stores)
            store_quad(params.new_states + uint64_t(row) * (DK * 4), i, s[i]);
    }
}
