// Reads and scales accumulators in registers. With fragments.glsl's lines, a lane holds two
// neighbouring columns, 2 * (lane % 4) and the next, in each of its rows. MMA_N is 8.
//
// lane_order.comp checks that this is the driver's layout. If not, A_ORDER is 0 and accumulators
// pass through shared memory.

shared vec2 c_staging[DIRECT ? 1 : SUBGROUPS * MMA_M * 4];

uint c_staging_at(uint line)
{
    return gl_SubgroupID * MMA_M * 4 + line * SUBGROUP + gl_SubgroupInvocationID;
}

// The accumulator being read, row after row.
vec2 c_pairs[A_LINES];

void read_accumulator(MatrixC c)
{
    if (DIRECT) {
        EACH(line, A_LINES) c_pairs[line] = vec2(c[2 * line], c[2 * line + 1]);
        return;
    }
    subgroupBarrier();
    coopMatStore(c, c_staging, gl_SubgroupID * MMA_M * 4, 4, gl_CooperativeMatrixLayoutRowMajor);
    subgroupBarrier();
    EACH(line, A_LINES) c_pairs[line] = c_staging[c_staging_at(line)];
}

// The reverse.
MatrixC pairs_as_accumulator()
{
    MatrixC c;
    if (DIRECT) {
        EACH(e, 2 * A_LINES) c[e] = c_pairs[e / 2][e % 2];
        return c;
    }
    subgroupBarrier();
    EACH(line, A_LINES) c_staging[c_staging_at(line)] = c_pairs[line];
    subgroupBarrier();
    coopMatLoad(c, c_staging, gl_SubgroupID * MMA_M * 4, 4, gl_CooperativeMatrixLayoutRowMajor);
    return c;
}
