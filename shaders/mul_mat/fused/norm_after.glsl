// RMS norm in simt/mat_vec.comp. The norm's factor commutes with the product, and a workgroup reads
// all of its tokens anyway. So the mainloop starts at once and sums the squares as it goes, and the
// epilogue applies the factor.
#define NORM_TOKENS TILE_N
#include "mul_mat/fused/norm.glsl"

float norm_scales[TILE_N], norm_squares[TILE_N], norm_factors[TILE_N];
shared float norm_epsilon;

void begin_norm()
{
    EACH(n, TILE_N) {
        norm_scales[n] = 1;
        norm_squares[n] = 0;
    }
    if (NORM != NORM_NONE && gl_LocalInvocationID.x == 0)
        norm_epsilon = fused.epsilon;
}

vec4 scaled(vec4 x, float scale)
{
    precise const vec4 y = NORM == NORM_NONE ? x : x * scale;
    return y;
}

// What the weights multiply. Of the warps that load a quad, only one `counts` it.
vec4 take_quad(uint token, vec4 x, uvec4 weight, bool counts)
{
    x = scaled(x, norm_scales[token]);
    precise const float squares = fma(x.x, x.x, fma(x.y, x.y, fma(x.z, x.z, x.w * x.w)));
    precise const float sum = norm_squares[token] + squares;
    if (NORM != NORM_NONE && counts)
        norm_squares[token] = sum;
    return weighted(x, weight);
}

// After publish_squares() and a barrier. False if the product must be repeated with the new scales.
bool end_norm(uint thread)
{
    bool done = true;
    EACH(n, TILE_N) {
        const float squares = total_squares(thread, n);
        done = find_norm_factor(squares, norm_epsilon, norm_scales[n], norm_factors[n]) && done;
        norm_squares[n] = 0;
    }
    return done;
}

float norm_factor_of(uint token)
{
    float factor = norm_factors[0];
    EACH(n, TILE_N) factor = n == token ? norm_factors[n] : factor;
    return factor;
}
