#!/bin/sh
# usage: compile-shader.sh OUTPUT GLSLC ARGUMENT...
# Writes the initialiser of a C array with both modules of a shader: see struct shader.
set -eu
output=$1
shift
plain=$("$@" -mfmt=num -o -)
with_counters=$("$@" -mfmt=num -o - -DWITH_COUNTERS)
printf '%s,\n' "$(printf %s "$plain" | tr -cd x | wc -c)" "$plain" "$with_counters" >"$output"
