// A kernel's push constants, whose members are the macro ARGUMENTS, and its entry point.
//
// With WITH_COUNTERS, the kernel may start before the stage that it depends on has ended: see
// qmat_vk_counters in qmat_vulkan.h. Its main() is then called between a wait and a signal. A kernel
// that defines WAITS_FOR_INPUTS calls wait_for_inputs() itself. Until then it may write no global
// memory, and read only what no dispatch with counters writes, such as packed weights.
#ifndef WITH_COUNTERS

layout(push_constant) uniform Push { ARGUMENTS };
const bool STARTS_EARLY = false;
bool wait_for_inputs() { return true; }

#else
#pragma use_vulkan_memory_model
#extension GL_EXT_buffer_reference : require
#extension GL_EXT_control_flow_attributes : require
#extension GL_EXT_shader_explicit_arithmetic_types_int64 : require
#extension GL_KHR_memory_scope_semantics : require

layout(buffer_reference, buffer_reference_align = 4) nonprivate buffer Counter { uint value; };
layout(push_constant) uniform Push {
    ARGUMENTS
    layout(offset = 128) uint64_t awaited_counter;
    uint64_t own_counter;
    uint awaited_count, max_polls;
};

const bool STARTS_EARLY = true;
const uint POISON = 0x80000000u;
shared bool inputs_are_ready;
bool was_skipped = false;

// A wait that runs out poisons the counter, unless that has moved meanwhile. So either every
// workgroup of a stage sees the full count, or none does.
//
// Relaxed polls and one fence after them were no faster on an H100.
bool poll_counter()
{
    Counter counter = Counter(awaited_counter);
    uint seen;
    [[dont_unroll]] for (uint polls = 0;; polls++) {
        seen = atomicLoad(counter.value, gl_ScopeQueueFamily, gl_StorageSemanticsBuffer,
                          gl_SemanticsAcquire | gl_SemanticsMakeVisible);
        if (seen >= awaited_count)
            break;
        if (polls >= max_polls)
            atomicCompSwap(counter.value, seen, seen | POISON, gl_ScopeQueueFamily, 0, 0, 0, 0);
    }
    return seen == awaited_count;
}

// Every thread must call this, or none. If it returns false, they must return from main().
bool wait_for_inputs()
{
    if (awaited_counter == 0)
        return true;
    if (gl_LocalInvocationIndex == 0)
        inputs_are_ready = poll_counter();
    controlBarrier(gl_ScopeWorkgroup, gl_ScopeWorkgroup,
                   gl_StorageSemanticsShared | gl_StorageSemanticsBuffer, gl_SemanticsAcquireRelease);
    was_skipped = !inputs_are_ready;
    return !was_skipped;
}

// A skipped stage passes the poison on, so that later ones need not run out of polls.
void signal_counter()
{
    if (own_counter == 0)
        return;
    controlBarrier(gl_ScopeWorkgroup, gl_ScopeWorkgroup, gl_StorageSemanticsBuffer,
                   gl_SemanticsAcquireRelease);
    if (gl_LocalInvocationIndex != 0)
        return;
    if (was_skipped)
        atomicOr(Counter(own_counter).value, POISON, gl_ScopeQueueFamily, 0, 0);
    else
        atomicAdd(Counter(own_counter).value, 1, gl_ScopeQueueFamily, gl_StorageSemanticsBuffer,
                  gl_SemanticsRelease | gl_SemanticsMakeAvailable);
}

void kernel_main();

void main()
{
#ifndef WAITS_FOR_INPUTS
    if (wait_for_inputs())
#endif
        kernel_main();
    signal_counter();
}

#define main kernel_main
#endif
