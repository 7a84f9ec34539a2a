// Numbers the threads of a kernel that shuffles. gl_LocalInvocationID will not do, because Vulkan
// does not say how it maps to the lanes of a subgroup. The including kernel has the constant
// SUBGROUP: the size of its full subgroups, or 0 if some lanes may be inactive.
#extension GL_KHR_shader_subgroup_shuffle : require

shared uint numbered_quads;

// Returns a number below THREADS. Threads 4i to 4i + 3 are four neighbouring lanes of a subgroup,
// in order. Every thread of the workgroup must call this, once.
uint number_threads()
{
    if (SUBGROUP != 0)
        return gl_SubgroupID * SUBGROUP + gl_SubgroupInvocationID % AT_LEAST_1(SUBGROUP);

    // gl_SubgroupSize may count lanes that never run, so each quad of lanes draws its number.
    if (gl_LocalInvocationID.x == 0)
        numbered_quads = 0;
    barrier();
    const uint lane = gl_SubgroupInvocationID % 4;
    uint quad = 0;
    if (lane == 0)
        quad = atomicAdd(numbered_quads, 1);
    return 4 * subgroupShuffle(quad, gl_SubgroupInvocationID - lane) + lane;
}
