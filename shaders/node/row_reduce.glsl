// For the kernels that reduce rows, whose length is params.row_length. A group of ROW_THREADS
// threads takes a row, and a workgroup has one thread group or several. The row's quads are dealt
// round-robin to the thread group, UNROLL to each thread. That is a chunk, and it stays in
// registers. A CHUNKED row has several, and is read again for each pass over it.
//
// No thread leaves early: surplus thread groups repeat the last row, and store nothing.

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
uvec4 row_counters() { return loop_counters(min(row_index(), item_count - 1)); }

uint chunk_count()
{
    return CHUNKED != 0 ? CEIL_DIV(params.row_length, 4 * ROW_THREADS * UNROLL) : 1;
}
#define EACH_CHUNK(chunk) for (uint chunk = 0; chunk < chunk_count(); chunk++)

// The first element of this thread's quad `i`.
uint quad_start(uint chunk, uint i)
{
    return 4 * ((chunk * UNROLL + i) * ROW_THREADS + local_thread() % ROW_THREADS);
}

bvec4 is_in_row(uint start)
{
    const uvec4 index = start + (ALIGNED != 0 ? uvec4(0) : uvec4(0, 1, 2, 3));
    return lessThan(index, uvec4(params.row_length));
}

// Has no branches, so that all loads are in flight together. Past the row's end it repeats
// elements.
uvec4 load_from_row(uint type, uint64_t row, uint start)
{
    const uint bytes = element_bytes(type);
    if (ALIGNED != 0)
        return load_quad_bits(type, true, row + min(start, params.row_length - 4) * bytes);
    uvec4 bits;
    EACH(i, 4) bits[i] = load_bits(type, row + min(start + i, params.row_length - 1) * bytes);
    return bits;
}

void store_to_row(uint64_t row, uint start, vec4 values)
{
    if (row_index() >= item_count || start >= params.row_length)
        return;
    const uvec4 bits = from_float(DST_TYPE, values);
    const uint64_t address = row + start * element_bytes(DST_TYPE);
    if (ALIGNED != 0) {
        store_quad_bits(DST_TYPE, true, address, bits);
        return;
    }
    EACH(i, 4) {
        if (start + i < params.row_length)
            store_bits(DST_TYPE, address + i * element_bytes(DST_TYPE), bits[i]);
    }
}

float sum_of(vec4 x)
{
    precise const float sum = (x.x + x.y) + (x.z + x.w);
    return sum;
}

// Kahan summation over the chunks, of which there can be thousands.
struct Sum {
    vec3 value, excess;
};
const Sum EMPTY_SUM = Sum(vec3(0), vec3(0));

void add_chunk(inout Sum sum, vec3 term)
{
    precise const vec3 corrected = term - sum.excess;
    precise const vec3 value = sum.value + corrected;
    precise const vec3 excess = (value - sum.value) - corrected;
    sum = Sum(CHUNKED != 0 ? value : term, excess);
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
