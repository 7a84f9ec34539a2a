// Reads a range once and does nothing else. A workgroup takes LOADS runs of 16 bytes a thread, and
// each subgroup stores the sum of its words, which proves that all were read.
#version 450
#extension GL_EXT_buffer_reference : require
#extension GL_EXT_control_flow_attributes : require
#extension GL_KHR_shader_subgroup_arithmetic : require

layout(local_size_x_id = 0) in;
layout(constant_id = 1) const uint LOADS = 4;

layout(buffer_reference, buffer_reference_align = 16) readonly buffer Data { uvec4 at[]; };
layout(buffer_reference, buffer_reference_align = 4) writeonly buffer Sums { uint at[]; };
layout(push_constant) uniform Arguments {
    Data data;
    Sums sums;
    uint count;
};

void main()
{
    const uint first = gl_WorkGroupID.x * gl_WorkGroupSize.x * LOADS + gl_LocalInvocationID.x;

    // No load is behind a branch, so that all are in flight at once.
    uvec4 loaded[LOADS];
    [[unroll]] for (uint i = 0; i < LOADS; i++)
        loaded[i] = data.at[min(first + i * gl_WorkGroupSize.x, count - 1)];

    uvec4 sum = uvec4(0);
    [[unroll]] for (uint i = 0; i < LOADS; i++)
        sum += loaded[i] * uint(first + i * gl_WorkGroupSize.x < count);

    const uint total = subgroupAdd(sum.x + sum.y + sum.z + sum.w);
    if (subgroupElect())
        sums.at[gl_WorkGroupID.x * gl_NumSubgroups + gl_SubgroupID] = total;
}
