#include "registry.h"

#include "experts/experts.h"
#include "mul_mat/ops.h"
#include "nodes/node.h"

const struct op *const op_registry[] = {
    &mul_mat_op,
    &mul_mat_id_op,
    &mul_mat_plain_op,
    &copy_op,
    &get_rows_op,
    &set_rows_op,
    &add_op,
    &mul_op,
    &scale_op,
    &activation_op,
    &glu_op,
    &rms_norm_op,
    &layer_norm_op,
    &rope_op,
    &softmax_op,
    &attention_op,
    &sub_op,
    &div_op,
    &add_id_op,
    &l2_norm_op,
    &reduce_op,
    &top_k_op,
    &router_op,
    &ssm_conv_op,
    &ssm_scan_op,
    &gated_delta_net_op,
    &weighted_sum_op,
    &norm_rope_op,
    &fused_mul_mat_op,
    &experts_op,
    NULL,
};
