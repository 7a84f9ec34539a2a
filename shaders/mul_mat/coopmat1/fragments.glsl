// Cooperative matrices from registers. The kernel sees every operand in one order: four
// neighbouring lanes share a line (a row of A, a column of B), each with PER_LINE elements along k,
// and a lane's further lines are LINES apart. Which k an element has does not matter, as long as A
// and B agree.
//
// Vulkan leaves the true order to the driver. Where lane_order.comp finds that it is this one, up
// to the order of A's elements within a lane (A_ORDER, four bits for each), registers are assigned
// as they are. Elsewhere A_ORDER is 0, and they go through shared memory.
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require

#define MatrixA coopmat<float16_t, gl_ScopeSubgroup, MMA_M, MMA_K, gl_MatrixUseA>
#define MatrixB coopmat<float16_t, gl_ScopeSubgroup, MMA_K, MMA_N, gl_MatrixUseB>
#define MatrixC coopmat<float, gl_ScopeSubgroup, MMA_M, MMA_N, gl_MatrixUseAccumulator>

const uint SUBGROUPS = AT_LEAST_1(THREADS / SUBGROUP);
const uint LINES = AT_LEAST_1(SUBGROUP / 4);
const uint LINE_PAIRS = AT_LEAST_1(MMA_K / 8); // PER_LINE, in pairs of halves
const uint A_LINES = AT_LEAST_1(MMA_M / LINES), B_LINES = AT_LEAST_1(MMA_N / LINES);
const bool DIRECT = A_ORDER != 0;

// The operand being built, line after line.
f16vec2 fragment[(A_LINES > B_LINES ? A_LINES : B_LINES) * LINE_PAIRS];

const uint DETOUR_VECTORS = (MMA_M > MMA_N ? MMA_M : MMA_N) * LINE_PAIRS;
shared uvec4 detour[DIRECT ? 1 : SUBGROUPS * DETOUR_VECTORS];

void take_detour(uint lines)
{
    subgroupBarrier();
    EACH(i, lines * LINE_PAIRS) {
        const uint line = gl_SubgroupInvocationID / 4 + i / LINE_PAIRS * LINES;
        detour[gl_SubgroupID * DETOUR_VECTORS + line * LINE_PAIRS + i % LINE_PAIRS]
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
        take_detour(A_LINES);
        coopMatLoad(a, detour, gl_SubgroupID * DETOUR_VECTORS, LINE_PAIRS, gl_CooperativeMatrixLayoutRowMajor);
    }
    return a;
}

// B is set pair by pair, line after line, and then finished. A step has so many of them that passing
// through `fragment` would add a tenth to the time to compile.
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
    take_detour(B_LINES);
    coopMatLoad(b, detour, gl_SubgroupID * DETOUR_VECTORS, LINE_PAIRS, gl_CooperativeMatrixLayoutColumnMajor);
}
