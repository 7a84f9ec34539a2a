/* Tails, batches, strides and offsets, for packed weights and for plain float tensors. */
#include "cases.h"

const struct test_case shape_cases[] = {
    {"rows", EACH_FAMILY, PRODUCT(.k = {512}, .m = {1, 513, 514})},
    {"tails", EACH_FAMILY, PRODUCT(.k = {1, 67, 129, 193, 1312})},
    {"tile-edges", TWO_TYPES, PRODUCT(.k = {96, 256}, .m = {65, 128}, .n = {16, 65, 128})},
    /* Each multiple of 8 up to 64 may be a kernel of its own. These are the ones that no other case
     * reaches. */
    {"tile-widths", EACH_FAMILY, PRODUCT(.k = {512}, .n = {17, 32, 41, 50})},
    {"long-rows", TWO_TYPES, PRODUCT(.k = {8480}, .twice = true)},
    {"many-vectors", TWO_TYPES, PRODUCT(.k = {256}, .n = {513, 1025})},
    {"f16-activations", TWO_TYPES, PRODUCT(.k = {672, 67}, .x_f16 = true)},
    {"batches", TWO_TYPES, PRODUCT(.k = {256}, .w_batch = {2, 3}, .x_batch = {2, 3})},
    {"broadcast", TWO_TYPES, PRODUCT(.k = {256}, .x_batch = {2, 3})},
    {"grouped-broadcast", TWO_TYPES, PRODUCT(.k = {256}, .w_batch = {2, 2}, .x_batch = {6, 4})},
    {"offsets", TWO_TYPES, PRODUCT(.x_at = {.offset = 1}, .y_at = {.offset = 1})},
    {"f16-offsets", TWO_TYPES, PRODUCT(.x_f16 = true, .x_at = {.offset = 1, .row_gap = 1})},
    {"strides", TWO_TYPES,
     PRODUCT(.k = {256}, .w_batch = {2}, .x_batch = {2, 2}, .x_at = {.row_gap = 3, .matrix_gap = 2},
             .y_at = {.row_gap = 5, .matrix_gap = 1})},
    {"permuted", TWO_TYPES,
     PRODUCT(.k = {256}, .x_batch = {3, 2}, .x_at = {.interleaved = true},
             .y_at = {.interleaved = true})},

    /* Beyond 1 MiB in every operand, for a device whose limits have been lowered to that. */
    {"large", TWO_TYPES, PRODUCT(.k = {2048, 2048, 32}, .m = {1100, 33, 2200}, .n = {1, 130})},
    {"one-row", TWO_TYPES, PRODUCT(.k = {8192}, .m = {1}, .n = {1025})},
    {"many-batches", TWO_TYPES, PRODUCT(.k = {32}, .m = {1}, .n = {1}, .x_batch = {65537})},

    {"plain", FLOAT_TYPES, PRODUCT(.k = {128, 672}, .m = {64, 99}, .plain = true)},
    {"plain-tails", FLOAT_TYPES, PRODUCT(.k = {1, 67, 129, 193}, .m = {67, 1, 65}, .plain = true)},
    {"plain-many-vectors", ONE_FLOAT,
     PRODUCT(.k = {128}, .m = {130}, .n = {513}, .plain = true, .twice = true)},
    {"plain-long-rows", ONE_FLOAT,
     PRODUCT(.k = {8480}, .n = {1, 33}, .plain = true, .twice = true)},
    {"plain-f16-activations", ONE_FLOAT, PRODUCT(.k = {128, 67}, .plain = true, .x_f16 = true)},
    {"plain-offsets", FLOAT_TYPES,
     PRODUCT(.k = {128}, .plain = true, .w_at = {.offset = 1}, .x_at = {.offset = 1},
             .y_at = {.offset = 1})},
    {"plain-odd-stride", FLOAT_TYPES, PRODUCT(.k = {128}, .plain = true, .w_at = {.row_gap = 1})},
    /* Aligned rows of an odd length: what follows each row is NaN, and within a wide load. */
    {"plain-padded-rows", FLOAT_TYPES,
     PRODUCT(.k = {67}, .plain = true, .w_at = {.row_gap = 61}, .x_at = {.row_gap = 61})},
    {"plain-view", ONE_FLOAT,
     PRODUCT(.k = {64}, .m = {8}, .w_batch = {2}, .x_batch = {2}, .plain = true,
             .w_at = {.matrix_gap = 8})},
    {"plain-broadcast", ONE_FLOAT,
     PRODUCT(.k = {64}, .w_batch = {1, 3}, .x_batch = {2, 3}, .plain = true)},
    {"plain-attention", ONE_FLOAT,
     PRODUCT(.k = {128}, .w_batch = {2, 2}, .x_batch = {8, 2}, .plain = true,
             .w_at = {.interleaved = true}, .x_at = {.interleaved = true})},
    {"plain-many-batches", FLOAT_TYPES,
     PRODUCT(.k = {32}, .m = {1}, .n = {1}, .w_batch = {65537}, .x_batch = {65537}, .plain = true)},
    {0},
};
