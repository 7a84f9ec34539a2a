// Builds cooperative matrices (MMA fragments) from registers. A line is a row of A or a column of
// B. The kernel assumes one fragment layout: four neighbouring lanes hold a line, each with
// LINE_PAIRS pairs of halves along k, and a lane's further lines are LINES apart. Which k an
// element has does not matter, as long as A and B agree.
//
// Vulkan leaves the real layout to the driver. If lane_order.comp finds that it is this one, up to
// a permutation of A's elements within a lane (A_ORDER, four bits per element), registers are
// assigned directly. Otherwise A_ORDER is 0, and fragments are staged through shared memory.
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require

#define MatrixA coopmat<float16_t, gl_ScopeSubgroup, MMA_M, MMA_K, gl_MatrixUseA>
#define MatrixB coopmat<float16_t, gl_ScopeSubgroup, MMA_K, MMA_N, gl_MatrixUseB>
#define MatrixC coopmat<float, gl_ScopeSubgroup, MMA_M, MMA_N, gl_MatrixUseAccumulator>

const uint SUBGROUPS = AT_LEAST_1(THREADS / SUBGROUP);
const uint LINES = AT_LEAST_1(SUBGROUP / 4);
const uint LINE_PAIRS = AT_LEAST_1(MMA_K / 8); // of one lane, in one line
const uint A_LINES = AT_LEAST_1(MMA_M / LINES), B_LINES = AT_LEAST_1(MMA_N / LINES);
const bool DIRECT = A_ORDER != 0;

// The operand being built, line after line.
f16vec2 fragment[(A_LINES > B_LINES ? A_LINES : B_LINES) * LINE_PAIRS];

const uint STAGING_VECS = (MMA_M > MMA_N ? MMA_M : MMA_N) * LINE_PAIRS;
shared uvec4 staging[DIRECT ? 1 : SUBGROUPS * STAGING_VECS];

void stage_fragment(uint lines)
{
    subgroupBarrier();
    EACH(i, lines * LINE_PAIRS) {
        const uint line = gl_SubgroupInvocationID / 4 + i / LINE_PAIRS * LINES;
        staging[gl_SubgroupID * STAGING_VECS + line * LINE_PAIRS + i % LINE_PAIRS]
              [gl_SubgroupInvocationID % 4] = packFloat2x16(fragment[i]);
    }
    subgroupBarrier();
}

MatrixA fragment_as_a()
{
    MatrixA a;
    if (DIRECT) {
        EACH(e, A_LINES * LINE_PAIRS * 2) {
            const uint source = A_ORDER >> 4 * e & 15;
            a[e] = fragment[source / 2][source % 2];
        }
    } else {
        stage_fragment(A_LINES);
        coopMatLoad(a, staging, gl_SubgroupID * STAGING_VECS, LINE_PAIRS,
                    gl_CooperativeMatrixLayoutRowMajor);
    }
    return a;
}

// B is set pair by pair, line after line, and completed by finish_b(). A step has so many B
// fragments that copying them through `fragment` would add 10% to the compile time.
void set_pair_of_b(inout MatrixB b, uint i, f16vec2 pair)
{
    if (DIRECT) {
        b[2 * i] = pair.x;
        b[2 * i + 1] = pair.y;
    } else {
        fragment[i] = pair;
    }
}

void finish_b(inout MatrixB b)
{
    if (DIRECT)
        return;
    stage_fragment(B_LINES);
    coopMatLoad(b, staging, gl_SubgroupID * STAGING_VECS, LINE_PAIRS,
                gl_CooperativeMatrixLayoutColumnMajor);
}
