/* What every kernel starts with. The host concatenates these files into one program per kernel.
 * Macros that are not defined here are build options: see plugins/opencl-adreno/. */

#if FP16
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#endif

#if WAVE
#pragma OPENCL EXTENSION cl_qcom_reqd_sub_group_size : enable
#endif
#if WAVE == 1
#define WAVE_SIZE __attribute__((qcom_reqd_sub_group_size("half")))
#elif WAVE == 2
#define WAVE_SIZE __attribute__((qcom_reqd_sub_group_size("full")))
#else
#define WAVE_SIZE
#endif

#define KERNEL kernel WAVE_SIZE __attribute__((reqd_work_group_size(THREADS, 1, 1))) void
/* Functions fill structs through pointers: Oclgrind cannot run what a returned one compiles to. */
#define INLINE static inline __attribute__((always_inline))

/* On a GPU, unrolling keeps arrays in registers. On a processor it only slows the compiler. */
#if UNROLLED
#define UNROLL _Pragma("unroll")
#define UNROLL_BY_4 _Pragma("unroll 4")
#else
#define UNROLL _Pragma("nounroll")
#define UNROLL_BY_4 UNROLL
#endif

#if WIDE
typedef ulong index_t;
#else
typedef uint index_t;
#endif

INLINE index_t index_of(struct wide number)
{
#if WIDE
    return upsample(number.high, number.low);
#else
    return number.low;
#endif
}

INLINE index_t locate(const struct view *view, uint i1, uint i2, uint i3)
{
    return index_of(view->offset) + i1 * index_of(view->stride[0]) +
           i2 * index_of(view->stride[1]) + i3 * index_of(view->stride[2]);
}

INLINE uint divide_up(uint count, uint step)
{
    return (count + step - 1) / step;
}

/* Converts the f16 in the low 16 bits of each word. Scales are often subnormal, and only
 * vload_half() must keep those. But it needs a pointer into a private vector, which Adreno's
 * compilers have got wrong. */
INLINE float4 from_halves(uint4 words)
{
    const ushort4 bits = convert_ushort4(words);
#if FP16 && HALF_DENORMS
    return convert_float4(as_half4(bits));
#elif FP16
    /* The last bit of 0.5 is worth 2^-24, like that of a subnormal half. */
    const float4 magnitude = as_float4((words & 0x3ff) | 0x3f000000) - 0.5f;
    const float4 subnormal = as_float4(as_uint4(magnitude) | (words << 16 & 0x80000000));
    return select(convert_float4(as_half4(bits)), subnormal, (words & 0x7c00) == 0);
#else
    return vload_half4(0, (private const half *) &bits);
#endif
}

/* Element types of plain tensors, numbered as in enum qmat_type. */
#define F32 0
#define F16 1
#define BF16 30

INLINE float load_one(global const void *tensor, uint type, index_t at)
{
    if (type == F16)
        return vload_half(at, (global const half *) tensor);
    if (type == BF16)
        return as_float((uint) ((global const ushort *) tensor)[at] << 16);
    return ((global const float *) tensor)[at];
}

INLINE float4 load_aligned(global const void *tensor, uint type, index_t quad)
{
    if (type == F16)
        return vloada_half4(quad, (global const half *) tensor);
    if (type == BF16)
        return as_float4(convert_uint4(((global const ushort4 *) tensor)[quad]) << 16);
    return ((global const float4 *) tensor)[quad];
}

/* Loads four elements of the row of length k that starts at `row`, with zeros past its end. If 4
 * divides k and the start of every row, this is one load and no branch. */
INLINE float4 load_four(global const void *tensor, uint type, index_t row, uint quad, uint k)
{
#if ALIGNED && WHOLE_UNITS
    return load_aligned(tensor, type, row / 4 + quad);
#elif ALIGNED
    const float4 four = load_aligned(tensor, type, row / 4 + min(quad, k / 4 - 1));
    return select((float4) 0, four, (int4) (quad < k / 4 ? -1 : 0));
#else
    const uint at = 4 * quad;
    return (float4) (at < k ? load_one(tensor, type, row + at) : 0,
                     at + 1 < k ? load_one(tensor, type, row + at + 1) : 0,
                     at + 2 < k ? load_one(tensor, type, row + at + 2) : 0,
                     at + 3 < k ? load_one(tensor, type, row + at + 3) : 0);
#endif
}

/* Adds a 4x4 block of weights times four activations to four rows' sums. It uses mad() because a
 * device may emulate fma() slowly. */
#define ADD_PRODUCTS(sum, w, x) \
    mad((w)[3], (x).s3, mad((w)[2], (x).s2, mad((w)[1], (x).s1, mad((w)[0], (x).s0, sum))))
