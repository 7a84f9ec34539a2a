// RMS norm in a conversion pass. A workgroup first sums the squares of its token, and from then on
// scales each quad. The including file defines thread_squares().
#define NORM_TOKENS 1
#include "mul_mat/fused/norm.glsl"

// Their product may be out of range.
float norm_scale, norm_factor;

vec4 add_squares(vec4 squares, vec4 x)
{
    precise const vec4 scaled = x * norm_scale, sum = fma(scaled, scaled, squares);
    return sum;
}

// add_squares() of this thread's quads from quad `first` on, four loads at a time.
vec4 squares_from(uint first, uint64_t x)
{
    vec4 squares = vec4(0);
    [[dont_unroll]] for (; 4 * first < args.k; first += 4 * THREADS) {
        const uint mine = first + gl_LocalInvocationID.x;
        uvec4 bits[4];
        EACH(i, 4) bits[i] = load_quad(x, mine + i * THREADS);
        EACH(i, 4) squares = add_squares(squares, read_quad(bits[i], mine + i * THREADS));
    }
    return squares;
}

vec4 thread_squares(uint64_t x);

float sum_squares(uint thread, uint64_t x)
{
    const vec4 squares = thread_squares(x);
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

vec4 normed(vec4 x, uvec4 weight)
{
    precise const vec4 y = NORM == NORM_NONE ? x : x * norm_scale * norm_factor;
    return weighted(y, weight);
}
