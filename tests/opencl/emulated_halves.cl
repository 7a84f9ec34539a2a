/* The part of cl_khr_fp16 that the kernels use, for a PoCL that lacks it, in clang's _Float16. */
typedef _Float16 emulated_half4 __attribute__((ext_vector_type(4)));

#undef as_half4
#undef convert_half4
#undef convert_float4
#undef read_imageh
#define half4 emulated_half4
#define as_half4(bits) __builtin_astype(bits, half4)
#define convert_half4(four) __builtin_convertvector(four, half4)
#define convert_float4(four) __builtin_convertvector(four, float4)
#define read_imageh(...) convert_half4(read_imagef(__VA_ARGS__))
