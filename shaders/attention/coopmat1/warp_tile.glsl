// A warp's rows, and what both mainloops do to them for a block of keys: multiply_keys(),
// scale_logits(), apply_mask(), update_bases(), compute_weights() and add_values().
//
// A weight is 2^(logit - base). The base follows the row's maximum only when a weight would pass
// 2^MAX_WEIGHT, which saves nearly all rescaling. It then gives the maximum the weight
// 2^NEW_WEIGHT, which keeps small weights clear of the subnormal halves.
const float MAX_WEIGHT = 15, NEW_WEIGHT = 8;

uvec4 queries[ROWS][K_CHUNKS]; // octets of halves
MatrixA query_fragments[K_CHUNKS][OCTET_MMAS][MMAS_Q];
MatrixC dots[KEY_MMAS][MMAS_Q], acc[V_CHUNKS * 8][MMAS_Q];
vec2 logits[ROWS][KEY_MMAS];
float query_scales[ROWS], bases[ROWS], sums[ROWS]; // `sums` are this lane's share

uint row_in_tile(uint row) { return (STAGED ? warp * WARP_Q : 0) + row * LINES + lane / 4; }

float quad_max(float x)
{
    EACH(bit, 2) x = max(x, subgroupShuffleXor(x, 1 << bit));
    return x;
}

RawOctet raw_queries[ROWS][K_CHUNKS];

void fetch_queries()
{
    EACH(row, ROWS) EACH(chunk, K_CHUNKS)
        raw_queries[row][chunk] =
            fetch_query(tile_row(row_in_tile(row)), clamped_octet(4 * chunk + lane % 4, DK, 32));
}

// Each row is scaled by a power of 2 to below 2^14, so that any finite query fits in halves.
void convert_queries()
{
    // Without an operation that it cannot see through, NVIDIA's compiler moves the conversion into
    // the mainloop, and keeps twice as many registers for the floats.
    const uint opaque_zero = args.kv >> 31;
    EACH(row, ROWS) {
        float magnitude = 0;
        EACH(chunk, K_CHUNKS)
            magnitude = max(magnitude, largest_of(decode_octet(Q_TYPE, raw_queries[row][chunk])));
        const int exponent = max((floatBitsToInt(quad_max(magnitude)) >> 23) - 127 - 13, -126);
        query_scales[row] = power_of_2(exponent) * args.scale * LOG2_E;
        EACH(chunk, K_CHUNKS) {
            const bool inside = 32 * (chunk + 1) <= DK || 4 * chunk + lane % 4 < DK / 8;
            const Octet octet = decode_octet(Q_TYPE, raw_queries[row][chunk]);
            queries[row][chunk] =
                pack_octet(K_TYPE, octet, inside ? power_of_2(-exponent) : 0) ^ opaque_zero;
        }
    }
}

// MMA j of those that a chunk covers.
MatrixA queries_as_a(uint chunk, uint j, uint m)
{
    EACH(line, A_LINES) EACH(i, LINE_PAIRS) {
        const uint row = m * A_LINES + line;
        fragment[line * LINE_PAIRS + i] =
            unpackFloat2x16(row < ROWS ? queries[row % ROWS][chunk][j * LINE_PAIRS + i] : 0);
    }
    return fragment_as_a();
}

void build_query_fragments()
{
    EACH(chunk, K_CHUNKS) EACH(j, OCTET_MMAS) EACH(m, MMAS_Q)
        query_fragments[chunk][j][m] = queries_as_a(chunk, j, m);
}

void clear_sums()
{
    EACH(n, V_CHUNKS * 8) EACH(m, MMAS_Q) acc[n][m] = MatrixC(0);
    EACH(row, ROWS) {
        bases[row] = LOWEST;
        sums[row] = 0;
    }
}

// MMA j of those that the lines' pieces cover.
MatrixB pieces_as_b(uvec4 lines[B_LINES], uint j)
{
    MatrixB b;
    EACH(line, B_LINES) EACH(i, LINE_PAIRS)
        set_pair_of_b(b, line * LINE_PAIRS + i, unpackFloat2x16(lines[line][j * LINE_PAIRS + i]));
    finish_b(b);
    return b;
}

void multiply_keys()
{
    EACH(n, KEY_MMAS) EACH(m, MMAS_Q) dots[n][m] = MatrixC(0);
    EACH(chunk, K_CHUNKS) EACH(n, KEY_MMAS) {
        uvec4 lines[B_LINES];
        EACH(line, B_LINES) lines[line] = piece_at((n * B_LINES + line) * K_CHUNKS + chunk, lane);
        EACH(j, OCTET_MMAS) {
            const MatrixB b = pieces_as_b(lines, j);
            EACH(m, MMAS_Q) dots[n][m] = coopMatMulAdd(query_fragments[chunk][j][m], b, dots[n][m]);
        }
    }
}

void scale_logits()
{
    EACH(n, KEY_MMAS) EACH(m, MMAS_Q) {
        read_accumulator(dots[n][m]);
        EACH(line, A_LINES) if (m * A_LINES + line < ROWS) {
            const uint row = (m * A_LINES + line) % ROWS;
            // Fused into the subtraction of the base, a huge logit could miss it by over 2^15.
            precise const vec2 two =
                c_pairs[line] * (query_scales[row] * power_of_2(exponents[KEYS]));
            logits[row][n] = vec2(soft_capped(two.x), soft_capped(two.y));
        }
    }
}

void apply_mask(uint first_key)
{
    EACH(row, ROWS) {
        const Row at = tile_row(row_in_tile(row));
        const float factor = mask_factor(at.head);
        EACH(n, KEY_MMAS) EACH(i, 2) {
            const float mask = mask_at(at.query, first_key + 8 * n + lane % 4 * 2 + i);
            logits[row][n][i] = is_masked(mask) ? mask : fma(mask, factor, logits[row][n][i]);
        }
    }
}

float lane_maximum(uint row)
{
    float maximum = max(logits[row][0].x, logits[row][0].y);
    EACH(n, KEY_MMAS - 1) maximum = max(maximum, max(logits[row][n + 1].x, logits[row][n + 1].y));
    return maximum;
}

bool weights_overflow()
{
    float excess = lane_maximum(0) - bases[0];
    EACH(row, ROWS - 1) excess = max(excess, lane_maximum(row + 1) - bases[row + 1]);
    return excess > MAX_WEIGHT;
}

// Returns what the row's sums are to be multiplied by.
float update_base(uint row)
{
    const float maximum = quad_max(lane_maximum(row)), before = bases[row];
    bases[row] = maximum - before > MAX_WEIGHT ? maximum - NEW_WEIGHT : before;
    const float rescale = exp2(before - bases[row]);
    sums[row] *= rescale;
    return rescale;
}

void update_bases()
{
    EACH(m, MMAS_Q) {
        EACH(line, A_LINES) {
            const uint row = m * A_LINES + line;
            c_pairs[line] = vec2(row < ROWS ? update_base(row % ROWS) : 1);
        }
        const MatrixC rescales = pairs_as_accumulator();
        EACH(n, V_CHUNKS * 8) acc[n][m] = acc[n][m] * rescales;
    }
}

MatrixA weights_of(uint step, uint m)
{
    EACH(line, A_LINES) EACH(i, LINE_PAIRS) {
        const uint row = m * A_LINES + line;
        vec2 two = vec2(0);
        if (row < ROWS) {
            two = exp2(logits[row % ROWS][step * LINE_PAIRS + i] - bases[row % ROWS]);
            sums[row % ROWS] += two.x + two.y;
        }
        fragment[line * LINE_PAIRS + i] = f16vec2(two);
    }
    return fragment_as_a();
}

MatrixA weights[KEY_STEPS][MMAS_Q];

void compute_weights()
{
    EACH(step, KEY_STEPS) EACH(m, MMAS_Q) weights[step][m] = weights_of(step, m);
}

void add_values()
{
    EACH(step, KEY_STEPS) {
        EACH(chunk, V_CHUNKS) EACH(i, TASK_PIECES) {
            const uint task = K_TASKS + (step * V_CHUNKS + chunk) * B_LINES;
            uvec4 lines[B_LINES];
            EACH(line, B_LINES)
                lines[line] =
                    piece_at((task + line) * TASK_PIECES + i, value_slot(lane / 4, lane % 4));
            EACH(j, OCTET_MMAS) {
                const MatrixB b = pieces_as_b(lines, j);
                const uint n = 8 * chunk + i * OCTET_MMAS + j;
                EACH(m, MMAS_Q) acc[n][m] = coopMatMulAdd(weights[step][m], b, acc[n][m]);
            }
        }
    }
}
