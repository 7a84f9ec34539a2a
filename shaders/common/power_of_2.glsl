#ifndef POWER_OF_2_GLSL
#define POWER_OF_2_GLSL
// For exponents from -126 to 127.
float power_of_2(int exponent) { return intBitsToFloat((exponent + 127) << 23); }
#endif
