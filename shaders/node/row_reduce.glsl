// For the kernels that reduce rows, whose length is params.row_length. A group of ROW_THREADS
// threads takes a row, and a workgroup has one thread group or several. The row's quads are dealt
// round-robin to the thread group, UNROLL to each thread. That is a chunk, and it stays in
// registers. A CHUNKED row has several, and is read again for each pass over it.
//
// No thread leaves early: surplus thread groups repeat the last row, and store nothing.
#include "node/group_reduce.glsl"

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
