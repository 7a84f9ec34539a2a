// Included first by every kernel: extensions, and typed views of device memory.
#extension GL_EXT_buffer_reference2 : require
#extension GL_EXT_control_flow_attributes : require
#extension GL_EXT_shader_16bit_storage : require
#extension GL_EXT_shader_explicit_arithmetic_types_int32 : require
#extension GL_EXT_shader_explicit_arithmetic_types_int64 : require
#extension GL_KHR_shader_subgroup_basic : require

// Declares a list of specialisation constants that C shares. Id 0 is the size of a workgroup.
#define DECLARE(id, name) layout(constant_id = id) const uint name = 1;
#define DECLARE_CONSTANTS(FOR_EACH) FOR_EACH(DECLARE) layout(local_size_x_id = 0) in

#define VIEW(Name, type, alignment) \
    layout(buffer_reference, buffer_reference_align = alignment) restrict buffer Name { type at[]; }
layout(buffer_reference, buffer_reference_align = 2)
readonly restrict buffer Shorts { uint16_t at[]; };
readonly VIEW(Words, uint, 4);
readonly VIEW(Words2, uvec2, 8);
readonly VIEW(Words4, uvec4, 16);
writeonly VIEW(OutFloats, float, 4);
writeonly VIEW(OutWords, uint, 4);
writeonly VIEW(OutWords4, uvec4, 16);

// Registers cannot be indexed at run time, so every loop over an array of them must unroll.
#define EACH(i, count) [[unroll]] for (uint i = 0; i < (count); i++)

// For constant expressions, where min() and max() are not allowed.
#define CEIL_DIV(a, b) (((a) + (b) - 1) / (b))
#define AT_LEAST_1(a) ((a) > 0 ? (a) : 1)

#include "common/unpack_halves.glsl"

// The linear index of this workgroup. The grid is folded into three axes to stay within the limit
// on each, so the last few indices may be past the end of the work.
uint workgroup_index()
{
    return (gl_WorkGroupID.z * gl_NumWorkGroups.y + gl_WorkGroupID.y) * gl_NumWorkGroups.x +
           gl_WorkGroupID.x;
}
