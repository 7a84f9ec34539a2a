// Included first by every attention kernel: arguments and constants.
#extension GL_KHR_shader_subgroup_shuffle : require
#include "common/prelude.glsl"

#include "attention/interface.h"
#include "common/elements.glsl"
#include "common/blocks.glsl"
#include "common/functions.glsl"

DECLARE_CONSTANTS(FOR_EACH_ATTENTION_CONSTANT);

#define ARGUMENTS AttentionArguments args;
#include "common/entry_point.glsl"
