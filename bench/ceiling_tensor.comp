// Multiplies f16 cooperative matrices that never leave the registers. Each subgroup keeps 2 x 4
// independent f32 sums, enough to hide the latency of one. Each thread stores an element of their
// total, which is steps * K * (1 + 2) * (1 + 2 + 3 + 4).
#version 450
#extension GL_EXT_buffer_reference : require
#extension GL_EXT_control_flow_attributes : require
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require

layout(local_size_x_id = 0) in;
layout(constant_id = 1) const uint M = 16;
layout(constant_id = 2) const uint N = 16;
layout(constant_id = 3) const uint K = 16;

layout(buffer_reference, buffer_reference_align = 4) writeonly buffer Totals { float at[]; };
layout(push_constant) uniform Arguments {
    Totals totals;
    uint steps;
    float one; // unknown to the compiler, which could otherwise fold the products
};

#define A coopmat<float16_t, gl_ScopeSubgroup, M, K, gl_MatrixUseA>
#define B coopmat<float16_t, gl_ScopeSubgroup, K, N, gl_MatrixUseB>
#define Sum coopmat<float, gl_ScopeSubgroup, M, N, gl_MatrixUseAccumulator>

void main()
{
    const A a[2] = {A(float16_t(one)), A(float16_t(2 * one))};
    const B b[4] = {B(float16_t(one)), B(float16_t(2 * one)), B(float16_t(3 * one)),
                    B(float16_t(4 * one))};
    Sum sum[8];
    [[unroll]] for (uint i = 0; i < 8; i++)
        sum[i] = Sum(0);

    for (uint step = 0; step < steps; step++) {
        [[unroll]] for (uint i = 0; i < 8; i++)
            sum[i] = coopMatMulAdd(a[i / 4], b[i % 4], sum[i]);
    }

    Sum total = sum[0];
    [[unroll]] for (uint i = 1; i < 8; i++)
        total += sum[i];

    // Every element counts, or the compiler could drop the products that give the others.
    float elements = 0;
    for (int i = 0; i < total.length(); i++)
        elements += total[i];
    totals.at[gl_GlobalInvocationID.x] = elements / total.length();
}
