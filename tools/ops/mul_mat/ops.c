#include "ops.h"

#include "cases.h"

#include <string.h>

/* Most groups have cases for all three ops. */
static const struct test_group test_groups[] = {
    {"packing", packing_cases},     {"values", value_cases},
    {"shapes", shape_cases},        {"experts", expert_cases},
    {"lists", list_cases},          {"transfers", transfer_cases},
    {"properties", property_cases}, {"limits", limit_cases},
    {"huge", huge_cases},           {0},
};

static void weights_shape(const struct problem_size *size, uint64_t shape[QMAT_MAX_DIMS])
{
    const uint64_t lengths[QMAT_MAX_DIMS] = {size->k, size->m, size->params[PARAM_MATRICES], 1};
    memcpy(shape, lengths, sizeof lengths);
}

static enum qmat_status upload_packed(qmat_device *device, const struct matrices *w,
                                      const struct upload_params *params,
                                      struct device_weights *weights)
{
    return matrices_upload(device, w, QMAT_OP_MUL_MAT, params->strictest, &weights->packed);
}

static enum qmat_status upload_experts(qmat_device *device, const struct matrices *w,
                                       const struct upload_params *params,
                                       struct device_weights *weights)
{
    return matrices_upload(device, w, QMAT_OP_MUL_MAT_ID, params->strictest, &weights->packed);
}

static enum qmat_status upload_plain(qmat_device *device, const struct matrices *w,
                                     const struct upload_params *params,
                                     struct device_weights *weights)
{
    return guarded_create(device, w->type, w->shape, params->placement, w->blocks, &weights->plain);
}

static struct problem make_mul_mat(const struct matrices *w, const struct problem_size *size)
{
    return problem_mul_mat(w, size->n, size->params[PARAM_BATCH], 1, size->n);
}

static struct problem make_mul_mat_id(const struct matrices *w, const struct problem_size *size)
{
    return problem_mul_mat_id(w, size->n, size->params[PARAM_BATCH], 1, size->n);
}

static enum qmat_status record_mul_mat(qmat_list *list, const struct op_args *args)
{
    return qmat_list_mul_mat(list, QMAT_PARAMS(qmat_mul_mat, .weights = args->weights->packed,
                                               .x = &args->src[SRC_X], .y = &args->dst,
                                               .precision = args->precision));
}

static enum qmat_status record_mul_mat_id(qmat_list *list, const struct op_args *args)
{
    return qmat_list_mul_mat_id(list,
                                QMAT_PARAMS(qmat_mul_mat_id, .weights = args->weights->packed,
                                            .x = &args->src[SRC_X], .ids = &args->src[SRC_IDS],
                                            .y = &args->dst, .precision = args->precision));
}

static enum qmat_status record_plain(qmat_list *list, const struct op_args *args)
{
    return qmat_list_mul_mat(list, QMAT_PARAMS(qmat_mul_mat, .w = &args->weights->plain.tensor,
                                               .x = &args->src[SRC_X], .y = &args->dst,
                                               .precision = args->precision));
}

const struct op mul_mat_op = {
    .name = "mul_mat",
    .kind = QMAT_OP_MUL_MAT,
    .test_groups = test_groups,
    .run_test_case = product_case_run,
    .read_options = mul_mat_read_options,
    .weights_shape = weights_shape,
    .upload_weights = upload_packed,
    .make_problem = make_mul_mat,
    .record = record_mul_mat,
    .reference = product_reference,
    .error_bound = mul_mat_error_bound,
    .flops = product_flops,
    .bytes = product_weight_bytes,
};

const struct op mul_mat_id_op = {
    .name = "mul_mat_id",
    .kind = QMAT_OP_MUL_MAT_ID,
    .selected_by = TAKES(EXPERTS),
    .read_options = mul_mat_id_read_options,
    .weights_shape = weights_shape,
    .upload_weights = upload_experts,
    .make_problem = make_mul_mat_id,
    .record = record_mul_mat_id,
    .reference = product_reference,
    .error_bound = mul_mat_error_bound,
    .flops = product_flops,
    .bytes = product_weight_bytes,
};

const struct op mul_mat_plain_op = {
    .name = "mul_mat_plain",
    .kind = QMAT_OP_MUL_MAT_PLAIN,
    .float_types_only = true,
    .selected_by = TAKES(PLAIN),
    .read_options = mul_mat_read_options,
    .weights_shape = weights_shape,
    .upload_weights = upload_plain,
    .make_problem = make_mul_mat,
    .record = record_plain,
    .reference = product_reference,
    .error_bound = mul_mat_error_bound,
    .flops = product_flops,
    .bytes = product_weight_bytes,
};
