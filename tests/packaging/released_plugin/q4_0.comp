/* q4_0 weights, as they lie in a GGUF file, times f32 or f16 vectors. A workgroup computes one
 * element of the result at a time, and its threads share out the blocks of that row. All arithmetic
 * is f32 and in a fixed order, so this serves every precision. */
#version 450
#extension GL_EXT_buffer_reference : require
#extension GL_EXT_shader_16bit_storage : require
#extension GL_EXT_shader_explicit_arithmetic_types_int64 : require

#define THREADS 32
layout(local_size_x = THREADS) in;
layout(constant_id = 0) const bool X_IS_F16 = false;
layout(constant_id = 1) const bool HAS_IDS = false;

/* 32 weights in 18 bytes. Byte i of the codes has weight i in its low half, and i + 16 above. */
layout(buffer_reference, buffer_reference_align = 2) readonly buffer Block {
    float16_t scale;
    uint16_t codes[8];
};
layout(buffer_reference, buffer_reference_align = 2) readonly buffer Halves { float16_t at[]; };
layout(buffer_reference, buffer_reference_align = 4) buffer Floats { float at[]; };
layout(buffer_reference, buffer_reference_align = 4) readonly buffer Ids { uint at[]; };

/* As struct arguments in plugin.c. */
layout(push_constant) uniform Arguments {
    uint64_t w, x, y, ids;
    uint64_t w_stride, expert_stride, x_stride, y_stride;
    uint blocks, rows, x_vectors, y_vectors, experts;
};

shared float sums[THREADS];

float activation(uint64_t vector, uint i)
{
    return X_IS_F16 ? float(Halves(vector).at[i]) : Floats(vector).at[i];
}

float block_times_vector(uint64_t row, uint64_t vector, uint index)
{
    Block block = Block(row + 18 * index);
    float sum = 0;
    for (uint i = 0; i < 16; i++) {
        const uint pair = uint(block.codes[i / 2]) >> i % 2 * 8;
        sum += (float(pair & 15) - 8) * activation(vector, 32 * index + i);
        sum += (float(pair >> 4 & 15) - 8) * activation(vector, 32 * index + i + 16);
    }
    return sum * float(block.scale);
}

void compute(uint i, uint j)
{
    const uint expert = HAS_IDS ? Ids(ids).at[j] : 0;
    const uint64_t row = w + expert * expert_stride + i * w_stride;
    const uint64_t vector = x + j % x_vectors * x_stride;

    /* An id that is out of range reads nothing, and gives zero. */
    float sum = 0;
    for (uint index = gl_LocalInvocationID.x; index < blocks && expert < experts; index += THREADS)
        sum += block_times_vector(row, vector, index);
    sums[gl_LocalInvocationID.x] = sum;
    barrier();
    if (gl_LocalInvocationID.x == 0) {
        for (uint thread = 1; thread < THREADS; thread++)
            sum += sums[thread];
        Floats(y + j * y_stride + 4 * uint64_t(i)).at[0] = sum;
    }
    barrier();
}

/* The result may have more elements than a dispatch has workgroups. */
void main()
{
    for (uint j = gl_WorkGroupID.y; j < y_vectors; j += gl_NumWorkGroups.y)
        for (uint i = gl_WorkGroupID.x; i < rows; i += gl_NumWorkGroups.x)
            compute(i, j);
}
