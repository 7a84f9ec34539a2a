/* What holds between ops: their order within a list, and bits that do not depend on the batch. */
#include "cases.h"

#include "tools/harness/util.h"

#include <stdlib.h>
#include <string.h>

/* The chain has each kind of dependency, between ops and between an op and a copy:
 *
 *     B = W A;  copy B to C;  A = W C;  D = W A;  copy D to B
 *
 * It leaves every result in some tensor, to be checked against the input that the device had. */
enum {
    A,
    B,
    C,
    D,
    TENSORS
};

struct chain {
    const struct matrices *w;
    enum qmat_precision precision;
    struct problem start;
    qmat_weights *weights;
    struct guarded_tensor tensors[TENSORS];
    float *values[TENSORS];
    qmat_list *list;
};

static uint64_t tensor_bytes(const struct chain *chain)
{
    return chain->start.src[SRC_X].shape[0] * chain->start.src[SRC_X].shape[1] * sizeof(float);
}

static bool multiply(struct check *check, const struct chain *chain, int to, int from)
{
    return check_ok(
        check, qmat_list_mul_mat(chain->list, QMAT_PARAMS(qmat_mul_mat, .weights = chain->weights,
                                                          .x = &chain->tensors[from].tensor,
                                                          .y = &chain->tensors[to].tensor,
                                                          .precision = chain->precision)));
}

static bool copy(struct check *check, const struct chain *chain, int to, int from)
{
    return check_ok(check,
                    qmat_list_copy(chain->list, chain->tensors[to].tensor.buffer, 0,
                                   chain->tensors[from].tensor.buffer, 0, tensor_bytes(chain)));
}

static bool chain_record(struct check *check, struct chain *chain)
{
    chain->weights = check_upload(check, chain->w, QMAT_OP_MUL_MAT, chain->precision);
    bool ok = chain->weights && check_ok(check, qmat_list_create(check->device, &chain->list));
    for (int i = 0; ok && i < TENSORS; i++)
        ok = check_ok(check,
                      guarded_create(check->device, QMAT_TYPE_F32, chain->start.src[SRC_X].shape,
                                     (struct placement){0}, NULL, &chain->tensors[i]));
    return ok && multiply(check, chain, B, A) && copy(check, chain, C, B) &&
           multiply(check, chain, A, C) && multiply(check, chain, D, A) && copy(check, chain, B, D);
}

static void check_step(struct check *check, const struct chain *chain, size_t step, float *x,
                       const float *y)
{
    struct problem problem = chain->start;
    problem.src[SRC_X].data = x;
    check_list_step(check, &problem, chain->precision, y, step);
}

static bool chain_run(struct check *check, const struct chain *chain, float *x)
{
    float *const *values = chain->values;
    bool ok = check_ok(check, qmat_buffer_write(chain->tensors[A].tensor.buffer, 0, x,
                                                tensor_bytes(chain))) &&
              check_run(check, chain->list);
    for (int i = 0; ok && i < TENSORS; i++) {
        bool intact = false;
        ok = check_ok(check, guarded_read(&chain->tensors[i], values[i], &intact));
        if (ok && !intact)
            check_fail(check, "the chain wrote outside a tensor");
    }
    if (!ok)
        return false;
    check_step(check, chain, 1, x, values[C]);
    check_step(check, chain, 2, values[C], values[A]);
    check_step(check, chain, 3, values[A], values[D]);
    if (memcmp((void *) values[B], (void *) values[D], tensor_bytes(chain)) != 0)
        check_fail(check, "the chain's last copy differs from its source");
    return true;
}

static void check_chain(struct check *check, const struct matrices *w, uint64_t n,
                        enum qmat_precision precision)
{
    struct chain chain = {.w = w, .precision = precision, .start = problem_mul_mat(w, n, 1, 1, 1)};
    struct problem second = problem_mul_mat(w, n, 1, 1, 2);
    for (int i = 0; i < TENSORS; i++)
        chain.values[i] = must_alloc(tensor_bytes(&chain), 1);

    /* The second run shows whether the list kept anything of the first one's input. */
    if (chain_record(check, &chain) && chain_run(check, &chain, chain.start.src[SRC_X].data))
        chain_run(check, &chain, second.src[SRC_X].data);

    qmat_list_destroy(chain.list);
    qmat_weights_destroy(chain.weights);
    for (int i = 0; i < TENSORS; i++) {
        guarded_free(&chain.tensors[i]);
        free(chain.values[i]);
    }
    problem_free(&chain.start);
    problem_free(&second);
}

static void dependent_ops(struct check *check, const void *params)
{
    product_case_each_square(check, params, check_chain);
}

const struct test_case list_cases[] = {
    {"dependent-ops", TWO_TYPES, .run = dependent_ops, PRODUCT(.k = {256}, .n = {1, 33})},
    /* Nothing orders these ops, so they must not share scratch memory. */
    {"independent-ops", TWO_TYPES, PRODUCT(.k = {2048}, .min_tokens = 66)},
    {"exact-bits", EACH_FAMILY, .exact_only = true, .run = product_case_run_batch_invariance,
     PRODUCT(.k = {2304}, .n = {1, 2, 9, 64}, .min_tokens = 64)},
    {"exact-bits-plain", FLOAT_TYPES, .exact_only = true, .run = product_case_run_batch_invariance,
     PRODUCT(.k = {2307}, .n = {1, 2, 9, 64}, .min_tokens = 64, .plain = true)},
    {"exact-bits-experts", TWO_TYPES, .exact_only = true, .run = product_case_run_batch_invariance,
     PRODUCT(.n = {1, 2, 9, 64}, .min_tokens = 64, .experts = 4, .used = 2)},
    {0},
};
