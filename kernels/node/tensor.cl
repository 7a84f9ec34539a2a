/* Which row a thread works on, and loads and stores of strided float tensors. Types and layouts
 * are arguments, not macros: all threads branch alike on them, and one program serves them all. */

/* Numbered as in enum qmat_type. */
#define I32 26
#define I64 27

struct item {
    uint4 place; /* s1 to s3: the row's indices in those dimensions */
    uint row;
    uint lane;   /* among the row's threads */
    uint length; /* of the row; 0 for a thread past the last row */
};

INLINE uint4 place_of(uint row, uint length1, uint length2)
{
    const uint matrix = row / length1, batch = matrix / length2;
    return (uint4) (0, row - matrix * length1, matrix - batch * length2, batch);
}

INLINE void find_item(const struct grid *grid, struct item *item)
{
    const uint thread = (grid->first_group + get_group_id(0)) * THREADS + get_local_id(0);
    const uint row = thread / grid->row_threads;
    item->row = min(row, grid->rows - 1);
    item->lane = thread - row * grid->row_threads;
    item->length = row < grid->rows ? grid->length[0] : 0;
    item->place = place_of(item->row, grid->length[1], grid->length[2]);
}

/* An index into a dimension that is broadcast. The usual cases need no division. */
INLINE uint repeated(uint index, uint length)
{
    return index < length || length == 1 ? index : index % length;
}

INLINE index_t offset_of(const struct tensor *t, uint4 place)
{
    return index_of(t->offset) + (index_t) place.s0 * t->stride[0] +
           (index_t) place.s1 * t->stride[1] + (index_t) place.s2 * t->stride[2] +
           (index_t) place.s3 * t->stride[3];
}

INLINE index_t repeated_offset(const struct tensor *t, uint4 place)
{
    return offset_of(t, (uint4) (place.s0, repeated(place.s1, t->length[1]),
                                 repeated(place.s2, t->length[2]),
                                 repeated(place.s3, t->length[3])));
}

/* The index that belongs to the row at `place`. One that is negative or beyond 32 bits comes out as
 * larger than any length. */
INLINE uint load_index(global const uint *memory, const struct tensor *t, uint4 place)
{
    const index_t at = repeated_offset(t, place.s1230);
    if (t->type == I32)
        return memory[at];
    const uint2 words = ((global const uint2 *) memory)[at];
    return words.s1 ? UINT_MAX : words.s0;
}

INLINE float load_element(global const void *memory, const struct tensor *t, index_t row, uint i)
{
    return load_one(memory, t->type, row + (index_t) i * t->stride[0]);
}

/* Up to four elements from `first` on, and zeros after `count` of them. A short row repeats. */
INLINE float4 load_quad(global const void *memory, const struct tensor *t, index_t row, uint first,
                        uint count)
{
    if (t->aligned && count >= 4)
        return load_aligned(memory, t->type, (row + first) / 4);
    float4 quad = 0;
    UNROLL for (uint i = 0; i < 4; i++) {
        const float next =
            i < count ? load_element(memory, t, row, repeated(first + i, t->length[0])) : 0;
        quad = (float4) (quad.s123, next);
    }
    return quad;
}

/* Rounds to nearest even, and keeps NaN. */
INLINE ushort4 to_bf16(float4 quad)
{
    const uint4 bits = as_uint4(quad);
    const uint4 rounded = bits + 0x7fff + (bits >> 16 & 1);
    return convert_ushort4(select(rounded, bits | 0x400000, isnan(quad)) >> 16);
}

INLINE void store_element(global void *memory, const struct tensor *t, index_t row, uint i,
                          float value)
{
    const index_t at = row + (index_t) i * t->stride[0];
    if (t->type == F16)
        vstore_half_rte(value, at, (global half *) memory);
    else if (t->type == BF16)
        ((global ushort *) memory)[at] = to_bf16(value).s0;
    else
        ((global float *) memory)[at] = value;
}

INLINE void store_quad(global void *memory, const struct tensor *t, index_t row, uint first,
                       uint count, float4 quad)
{
    const index_t at = (row + first) / 4;
    if (!t->aligned || count < 4) {
        for (uint i = 0; i < min(count, 4u); i++, quad = quad.s1230)
            store_element(memory, t, row, first + i, quad.s0);
    } else if (t->type == F16) {
        vstorea_half4_rte(quad, at, (global half *) memory);
    } else if (t->type == BF16) {
        ((global ushort4 *) memory)[at] = to_bf16(quad);
    } else {
        ((global float4 *) memory)[at] = quad;
    }
}

/* Corrects a / b, which OpenCL allows an error of 2.5 ulp, by its remainder. */
INLINE float rounded_quotient(float a, float b)
{
    const float estimate = a / b;
    const float corrected = estimate + fma(-estimate, b, a) / b;
    return isnormal(corrected) ? corrected : estimate;
}
