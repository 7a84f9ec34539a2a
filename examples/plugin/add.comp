/* The sum of two rows of f32, with a thread for each element. The result may be either of them. */
#version 450
#extension GL_EXT_buffer_reference : require

layout(local_size_x = 64) in;

layout(buffer_reference, buffer_reference_align = 4) buffer Floats { float at[]; };

/* As struct add_arguments in plugin.c. */
layout(push_constant) uniform Push {
    Floats a, b, sum;
    uint count;
} push;

void main()
{
    const uint i = gl_GlobalInvocationID.x;
    if (i < push.count)
        push.sum.at[i] = push.a.at[i] + push.b.at[i];
}
