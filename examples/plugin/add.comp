/* The sum of two rows of f32, with a thread for each element. The result may be either of them. */
#version 450
#extension GL_EXT_buffer_reference : require

layout(local_size_x = 64) in;

layout(buffer_reference, buffer_reference_align = 4) buffer Floats { float at[]; };

/* The push constants, as struct add_arguments in plugin.c. Declared this way, the kernel can also be
 * built to wait on counters. A plain block will do, as in mat_vec.comp, but its lists keep their
 * barriers. */
#define ARGUMENTS Floats a, b, sum; uint count;
#include "common/entry_point.glsl"

void main()
{
    const uint i = gl_GlobalInvocationID.x;
    if (i < count)
        sum.at[i] = a.at[i] + b.at[i];
}
