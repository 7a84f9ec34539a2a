// Sums and maxima over a group of ROW_THREADS threads. A workgroup has one thread group or several,
// and all its threads must take part.

// Only full subgroups of a known size use shuffles. Vulkan does not say how their lanes map to
// gl_LocalInvocationID, so threads are numbered by subgroup.
const uint LANES = AT_LEAST_1(SUBGROUP);
const uint PARTS = AT_LEAST_1(ROW_THREADS / LANES); // subgroups of a thread group
const uint REDUCTIONS = 3;

// Each reduction has its own buffer, which saves a barrier before the next.
shared vec3 partials[REDUCTIONS][AT_LEAST_1(THREADS / LANES)];

uint local_thread()
{
    return SUBGROUP != 0 ? gl_SubgroupID * SUBGROUP + gl_SubgroupInvocationID
                         : gl_LocalInvocationID.x;
}

uint row_index()
{
    return workgroup_index() * (THREADS / ROW_THREADS) + local_thread() / ROW_THREADS;
}

float sum_of(vec4 x)
{
    precise const float sum = (x.x + x.y) + (x.z + x.w);
    return sum;
}

vec3 combine(vec3 a, vec3 b, bool is_max)
{
    precise const vec3 sum = a + b;
    return is_max ? max(a, b) : sum;
}

vec3 butterfly(vec3 x, uint lanes, bool is_max)
{
    EACH(level, 7) {
        if (1u << level < lanes)
            x = combine(x, subgroupShuffleXor(x, 1u << level), is_max);
    }
    return x;
}

// The sums, or the maxima, over a thread group. All its threads get the same bits.
vec3 reduce_row(vec3 x, bool is_max, uint reduction)
{
    x = butterfly(x, min(LANES, ROW_THREADS), is_max);
    if (PARTS == 1)
        return x;
    const uint thread = local_thread(), first = thread / ROW_THREADS * PARTS;
    if (thread % LANES == 0)
        partials[reduction][thread / LANES] = x;
    barrier();
    if (SUBGROUP == 0) {
        for (uint distance = ROW_THREADS / 2; distance > 0; distance /= 2) {
            if (thread % ROW_THREADS < distance) {
                x = combine(x, partials[reduction][thread + distance], is_max);
                partials[reduction][thread] = x;
            }
            barrier();
        }
        return partials[reduction][first];
    }
    const uint lanes = min(LANES, PARTS);
    x = partials[reduction][first + thread % lanes];
    for (uint part = lanes; part < PARTS; part += lanes)
        x = combine(x, partials[reduction][first + part + thread % lanes], is_max);
    return butterfly(x, lanes, is_max);
}
