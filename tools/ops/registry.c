#include "registry.h"

#include "mul_mat/ops.h"

const struct op *const op_registry[] = {
    &mul_mat_op,
    &mul_mat_id_op,
    &mul_mat_plain_op,
    NULL,
};
