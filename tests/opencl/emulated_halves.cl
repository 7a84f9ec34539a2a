/* The part of cl_khr_fp16 that the kernels use, for a PoCL that lacks it, in clang's _Float16. As
 * OpenCL allows, and Adreno is reported to do, conversions and images flush subnormal halves. */
typedef _Float16 emulated_half4 __attribute__((ext_vector_type(4)));

static inline float4 flushed(float4 four)
{
    return select(four, (float4) 0, fabs(four) < 0x1p-14f);
}

#undef as_half4
#undef convert_half4
#undef convert_float4
#undef read_imageh
#define half4 emulated_half4
#define as_half4(bits) __builtin_astype(bits, half4)
#define convert_half4(four) __builtin_convertvector(flushed(four), half4)
#define convert_float4(four) flushed(__builtin_convertvector(four, float4))
#define read_imageh(...) convert_half4(read_imagef(__VA_ARGS__))

static inline void write_flushed(write_only image2d_t image, int2 at, float4 four)
{
    write_imagef(image, at, flushed(four));
}
#undef write_imagef
#define write_imagef write_flushed
