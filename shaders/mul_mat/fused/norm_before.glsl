// RMS norm in a conversion pass. A workgroup first reads its token and sums the squares. From then
// on it scales each quad that it loads.
#define NORM_TOKENS 1
#include "mul_mat/fused/norm.glsl"

const uint NORM_LOADS = 4; // in flight

// Their product may be out of range.
float norm_scale, norm_factor;

float sum_squares(uint thread, uint64_t x)
{
    precise vec4 squares = vec4(0);
    [[dont_unroll]] for (uint first = 0; 4 * first < args.k; first += NORM_LOADS * THREADS) {
        uvec4 bits[NORM_LOADS];
        EACH(i, NORM_LOADS) bits[i] = load_quad(x, first + i * THREADS + thread);
        EACH(i, NORM_LOADS) {
            precise const vec4 quad = read_quad(bits[i], first + i * THREADS + thread) * norm_scale;
            squares = fma(quad, quad, squares);
        }
    }
    precise const float mine = (squares.x + squares.y) + (squares.z + squares.w);
    publish_squares(thread, 0, mine);
    barrier();
    return total_squares(thread, 0);
}

// Every thread must call this, with its number_threads().
void begin_norm(uint thread, uint64_t x)
{
    const float epsilon = fused.epsilon;
    norm_scale = 1;
    [[dont_unroll]] for (uint pass = 1;; pass++) {
        float next_scale = norm_scale;
        if (find_norm_factor(sum_squares(thread, x), epsilon, next_scale, norm_factor) ||
            pass == NORM_PASSES)
            break;
        norm_scale = next_scale;
        barrier();
    }
}

vec4 normed(vec4 x, uint quad)
{
    precise const vec4 y = NORM == NORM_NONE ? x : x * norm_scale * norm_factor;
    return weighted(y, load_norm_weight(quad));
}
