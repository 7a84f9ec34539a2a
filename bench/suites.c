#include "suites.h"

#include "layer.h"

/* The first of the benchmark types: q4_0, q8_0, q4_K and q6_K. */
#define COMMON_TYPES 4

#define DEFAULT_LAYER .op = &mul_mat_op, .m = DEFAULT_M, .k = DEFAULT_K

void suite_types(struct bench *bench)
{
    for (size_t i = 0; i < BENCHMARK_TYPES; i++) {
        struct layer common = {DEFAULT_LAYER, .n = {1, 2, 4, 8, 16, 32, 64, 128, 512}};
        struct layer other = {DEFAULT_LAYER, .n = {1, 512}};
        struct layer *layer = i < COMMON_TYPES ? &common : &other;
        layer->type = benchmark_type(i)->type;
        time_layer(bench, layer);
    }
}

void suite_layers(struct bench *bench)
{
    /* Of an 8B model: keys and values, queries, the up projection, the vocabulary. */
    static const uint64_t rows[] = {1024, 4096, 14336, 128256};
    for (size_t i = 0; i < COMMON_TYPES; i++) {
        for (size_t j = 0; j < COUNT_OF(rows); j++) {
            time_layer(bench, &(struct layer){.op = &mul_mat_op,
                                              .type = benchmark_type(i)->type,
                                              .m = rows[j],
                                              .k = 4096,
                                              .n = {1, 16, 512}});
        }
    }
    time_layer(bench, &(struct layer){.op = &mul_mat_id_op,
                                      .type = QMAT_TYPE_Q4_K,
                                      .m = 768,
                                      .k = 2048,
                                      .matrices = 128,
                                      .uses = 8,
                                      .n = {1, 8, 32, 512}});
    /* Queries times a cache of 4096 keys, with four heads of queries to each head of keys. */
    time_layer(bench, &(struct layer){.op = &mul_mat_plain_op,
                                      .type = QMAT_TYPE_F16,
                                      .m = 4096,
                                      .k = 128,
                                      .matrices = 8,
                                      .uses = 32,
                                      .n = {1, 16, 512}});
}

void suite_large(struct bench *bench)
{
    /* Of Llama 3 8B, Llama 2 13B, Qwen2 7B and Qwen3 32B. */
    static const uint64_t shapes[][2] = {
        {4096, 14336}, {14336, 4096}, {5120, 13824}, {3584, 18944}, {10240, 5120}};
    for (size_t i = 0; i < COUNT_OF(shapes); i++)
        time_layer(bench, &(struct layer){.op = &mul_mat_op,
                                          .type = QMAT_TYPE_Q4_K,
                                          .m = shapes[i][0],
                                          .k = shapes[i][1],
                                          .n = {128, 200, 384, 512, 700, 1024}});
}

void suite_simt(struct bench *bench)
{
    for (size_t i = 0; i < BENCHMARK_TYPES; i++) {
        enum qmat_type type = benchmark_type(i)->type;
        if (!type_is_float(type))
            time_layer(bench, &(struct layer){DEFAULT_LAYER, .type = type, .n = {1, 512}});
    }
    time_layer(bench, &(struct layer){.op = &mul_mat_op,
                                      .type = QMAT_TYPE_F32,
                                      .m = 4096,
                                      .k = 4096,
                                      .n = {howmany(4096, bench->shrink)}});
}

#define MAT_VEC_ARITHMETICS "mat_vec.arithmetic=0", "mat_vec.arithmetic=1", "mat_vec.arithmetic=2"
#define SIMT_ARITHMETICS "simt.arithmetic=0", "simt.arithmetic=1"
#define SCALE_CACHES                                                           \
    "mat_vec.scale_cache=0", "mat_vec.scale_cache=1", "mat_vec.scale_cache=2", \
        "mat_vec.scale_cache=1 mat_vec.barriers=1", "mat_vec.scale_cache=2 mat_vec.barriers=1"
#define SMALL_TILE \
    "simt.arithmetic=0 simt.own_m=4 simt.own_n=4 simt.tile_m=64 simt.tile_n=64 simt.stage_units=1"
#define REGISTER_TILES                                                   \
    SMALL_TILE, "simt.arithmetic=0", "simt.arithmetic=0 simt.warp_m=16", \
        "simt.arithmetic=0 simt.own_m=16 simt.warp_m=4", "simt.arithmetic=1"

void suite_variants(struct bench *bench)
{
    const struct layer layers[] = {
        {DEFAULT_LAYER, .type = QMAT_TYPE_F32, .n = {512}, .settings = {REGISTER_TILES}},
        {DEFAULT_LAYER, .type = QMAT_TYPE_Q4_0, .n = {512}, .settings = {SIMT_ARITHMETICS}},
        {DEFAULT_LAYER, .type = QMAT_TYPE_Q4_K, .n = {512}, .settings = {SIMT_ARITHMETICS}},
        {DEFAULT_LAYER, .type = QMAT_TYPE_Q4_0, .n = {1}, .settings = {MAT_VEC_ARITHMETICS}},
        {DEFAULT_LAYER, .type = QMAT_TYPE_Q4_K, .n = {1}, .settings = {MAT_VEC_ARITHMETICS}},
        {DEFAULT_LAYER, .type = QMAT_TYPE_Q2_K, .n = {1}, .settings = {SCALE_CACHES}},
        {DEFAULT_LAYER, .type = QMAT_TYPE_Q6_K, .n = {1}, .settings = {SCALE_CACHES}},
        {.op = &mul_mat_op,
         .type = QMAT_TYPE_Q4_K,
         .m = 1024,
         .k = DEFAULT_K,
         .n = {64},
         .settings = {"simt.splits=1", "simt.splits=4", "simt.splits=16"}},
    };
    for (size_t i = 0; i < COUNT_OF(layers); i++)
        time_layer(bench, &layers[i]);
}

void suite_ladder(struct bench *bench)
{
    struct layer layer = {DEFAULT_LAYER};
    for (size_t i = 0; i < MAX_BATCH_SIZES; i++)
        layer.n[i] = i + 1;
    for (size_t i = 0; i < COMMON_TYPES; i++) {
        layer.type = benchmark_type(i)->type;
        time_layer(bench, &layer);
    }
}
