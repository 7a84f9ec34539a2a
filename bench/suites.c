#include "suites.h"

#include "layer.h"

/* The first of the benchmark types: q4_0, q8_0, q4_K and q6_K. */
#define COMMON_TYPES 4

#define USUAL_LAYER .op = QMAT_OP_MUL_MAT, .m = USUAL_M, .k = USUAL_K

void suite_types(struct bench *bench)
{
    for (size_t i = 0; i < BENCHMARK_TYPES; i++) {
        struct layer common = {USUAL_LAYER, .n = {1, 2, 4, 8, 16, 32, 64, 128, 512}};
        struct layer other = {USUAL_LAYER, .n = {1, 512}};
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
            time_layer(bench, &(struct layer){.op = QMAT_OP_MUL_MAT,
                                              .type = benchmark_type(i)->type,
                                              .m = rows[j],
                                              .k = 4096,
                                              .n = {1, 16, 512}});
        }
    }
    time_layer(bench, &(struct layer){.op = QMAT_OP_MUL_MAT_ID,
                                      .type = QMAT_TYPE_Q4_K,
                                      .m = 768,
                                      .k = 2048,
                                      .matrices = 128,
                                      .uses = 8,
                                      .n = {1, 8, 32, 512}});
    /* Queries times a cache of 4096 keys, with four heads of queries to each head of keys. */
    time_layer(bench, &(struct layer){.op = QMAT_OP_MUL_MAT_PLAIN,
                                      .type = QMAT_TYPE_F16,
                                      .m = 4096,
                                      .k = 128,
                                      .matrices = 8,
                                      .uses = 32,
                                      .n = {1, 16, 512}});
}

void suite_simt(struct bench *bench)
{
    for (size_t i = 0; i < BENCHMARK_TYPES; i++) {
        enum qmat_type type = benchmark_type(i)->type;
        if (!type_is_float(type))
            time_layer(bench, &(struct layer){USUAL_LAYER, .type = type, .n = {1, 512}});
    }
    time_layer(bench, &(struct layer){.op = QMAT_OP_MUL_MAT,
                                      .type = QMAT_TYPE_F32,
                                      .m = 4096,
                                      .k = 4096,
                                      .n = {howmany(4096, bench->shrink)}});
}

void suite_ladder(struct bench *bench)
{
    struct layer layer = {USUAL_LAYER};
    for (size_t i = 0; i < MAX_BATCH_SIZES; i++)
        layer.n[i] = i + 1;
    for (size_t i = 0; i < COMMON_TYPES; i++) {
        layer.type = benchmark_type(i)->type;
        time_layer(bench, &layer);
    }
}
