/* A case's operands in host memory, and their float64 results.
 *
 * The error bound is carried through the gate as in ../fused/reference.c. The down product then has
 * the relative error of its input, beside its own. */
#include "experts.h"

#include "core/common/error_bound.h"
#include "tools/harness/generate.h"
#include "tools/harness/util.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#define NODES_BOUND 3e-5 /* of the GLU and the sum together */

/* Draws logits that often tie, and takes the ids from them. */
static void route(struct experts_problem *problem, uint64_t *random)
{
    static const double choices[] = {NAN, -INFINITY, -3, -0.5, -0.0, 0, 1e-30, 2, 2.5, 7};
    const uint64_t experts = problem->spec->experts, used = problem->spec->used, n = problem->n;
    struct fused_tensor *tensors = problem->tensors;
    tensors[EXPERTS_LOGITS] = fused_tensor_random(QMAT_TYPE_F32, experts, n, 0, 0, random);
    tensors[EXPERTS_GATING] = fused_tensor_random(QMAT_TYPE_F32, used, n, 0, 0, random);
    for (uint64_t token = 0; token < n; token++) {
        double *logits = &tensors[EXPERTS_LOGITS].values[token * experts];
        for (uint64_t i = 0; i < experts; i++)
            logits[i] = choices[random_next(random) % COUNT_OF(choices)];
        for (uint64_t i = 0; i < experts; i++) {
            uint64_t rank = 0;
            for (uint64_t other = 0; other < experts; other++)
                rank += ranks_before(logits[other], other, logits[i], i);
            if (rank < used)
                tensors[EXPERTS_IDS].values[token * used + rank] = (double) i;
        }
    }
}

static void make_operands(struct experts_problem *problem, enum qmat_type type)
{
    const struct experts_case *spec = problem->spec;
    const enum qmat_type other = type == QMAT_TYPE_Q8_0 ? QMAT_TYPE_Q4_0 : QMAT_TYPE_Q8_0;
    const uint64_t n = problem->n;
    struct fused_tensor *tensors = problem->tensors;
    uint64_t random = 1;
    problem->w[EXPERTS_GATE] = problem->w[EXPERTS_UP] =
        (struct matrices){type, .shape = {spec->k, spec->hidden, spec->experts, 1}};
    problem->w[EXPERTS_GATE].type = spec->gate_other_type ? other : type;
    problem->w[EXPERTS_DOWN] = (struct matrices){
        spec->down_other_type ? other : type, .shape = {spec->hidden, spec->m, spec->experts, 1}};
    for (size_t i = 0; i < EXPERTS_MATRICES; i++) {
        matrices_generate(&problem->w[i], random_next(&random));
        if (spec->biases)
            tensors[i] = fused_tensor_random(spec->bias_type, problem->w[i].shape[1], spec->experts,
                                             -0.5, 0.5, &random);
    }
    tensors[EXPERTS_X] = fused_tensor_random(spec->x_type, spec->k, n, -4, 4, &random);
    tensors[EXPERTS_ROUTER_WEIGHTS] =
        fused_tensor_random(QMAT_TYPE_F32, spec->used, n, 0.05, 1, &random);
    if (spec->residual)
        tensors[EXPERTS_RESIDUAL] = fused_tensor_random(QMAT_TYPE_F32, spec->m, n, -1, 1, &random);
    tensors[EXPERTS_Y] = (struct fused_tensor){spec->y_type, spec->m, .rows = n};

    tensors[EXPERTS_IDS] = fused_tensor_random(QMAT_TYPE_I32, spec->used, n, 0, 0, &random);
    int32_t *ids = must_alloc(spec->used * n, sizeof *ids);
    generate_ids(spec->experts, spec->used, n, random_next(&random), ids);
    for (uint64_t i = 0; i < spec->used * n; i++)
        tensors[EXPERTS_IDS].values[i] = ids[i];
    free(ids);
    if (spec->routed)
        route(problem, &random);
}

/* One expert's product, with its bias. Returns the 2-norm without that. */
static double multiply(const struct experts_problem *problem, size_t matrix, uint64_t expert,
                       const double *x, double *y)
{
    const struct matrices *w = &problem->w[matrix];
    const double *biases = problem->tensors[matrix].values;
    const uint64_t k = w->shape[0], m = w->shape[1];
    float *row = must_alloc(k, sizeof *row);
    double squares = 0;
    for (uint64_t i = 0; i < m; i++) {
        qmat_decode(w->type, (const char *) w->blocks + (expert * m + i) * type_bytes(w->type, k),
                    k, row);
        double sum = 0;
        for (uint64_t l = 0; l < k; l++)
            sum += row[l] * x[l];
        squares += sum * sum;
        y[i] = sum + (biases ? biases[expert * m + i] : 0);
    }
    free(row);
    return sqrt(squares);
}

/* Leaves the GLU in `up`. Returns its relative error, in units of a product's. */
static double apply_gate(const struct experts_case *spec, const double *gate, double gate_norm,
                         double *up, double up_norm)
{
    const struct qmat_activation_params *glu = &spec->activation;
    const double limit = glu->limit != 0 ? glu->limit : INFINITY;
    double errors = 0, squares = 0;
    for (uint64_t i = 0; i < spec->hidden; i++) {
        const double left = fused_activate(glu->function ? glu->function : QMAT_ACTIVATION_SILU,
                                           gate[i] > limit ? limit : gate[i]);
        const double right = (fabs(up[i]) > limit ? copysign(limit, up[i]) : up[i]) + glu->up_bias;
        up[i] = left * right;
        errors += pow(fabs(left) * up_norm + MAX_SLOPE * gate_norm * fabs(right), 2);
        squares += up[i] * up[i];
    }
    return squares == 0 ? 0 : sqrt(errors / (double) spec->hidden / squares);
}

static void solve_token(struct experts_problem *problem, uint64_t sample)
{
    const struct experts_case *spec = problem->spec;
    const struct fused_tensor *tensors = problem->tensors;
    const uint64_t token = problem->tokens[sample], m = spec->m;
    const double *x = &tensors[EXPERTS_X].values[token * spec->k];
    double *gate = must_alloc(2 * (spec->hidden + m), sizeof *gate), *up = gate + spec->hidden;
    double *term = up + spec->hidden, *magnitudes = term + m, *y = &problem->values[sample * m];
    for (uint64_t i = 0; spec->residual && i < m; i++) {
        y[i] = tensors[EXPERTS_RESIDUAL].values[token * m + i];
        magnitudes[i] = fabs(y[i]);
    }
    for (uint64_t at = token * spec->used; at < (token + 1) * spec->used; at++) {
        const double id = tensors[EXPERTS_IDS].values[at];
        const double weight = tensors[EXPERTS_ROUTER_WEIGHTS].values[at];
        if (id < 0 || id >= (double) spec->experts)
            continue;
        const double gate_norm = multiply(problem, EXPERTS_GATE, (uint64_t) id, x, gate);
        const double up_norm = multiply(problem, EXPERTS_UP, (uint64_t) id, x, up);
        const double growth = 1 + apply_gate(spec, gate, gate_norm, up, up_norm);
        const double error =
            weight * growth * multiply(problem, EXPERTS_DOWN, (uint64_t) id, up, term);
        /* The experts' errors are independent. */
        problem->product_norms[sample] = hypot(problem->product_norms[sample], error);
        for (uint64_t i = 0; i < m; i++) {
            y[i] += weight * term[i];
            magnitudes[i] += fabs(weight * term[i]);
        }
    }
    for (uint64_t i = 0; i < m; i++)
        problem->term_norms[sample] = hypot(problem->term_norms[sample], magnitudes[i]);
    free(gate);
}

struct experts_problem experts_problem_make(const struct experts_case *spec, enum qmat_type type,
                                            uint64_t n, uint64_t budget)
{
    struct experts_problem problem = {.spec = spec, .n = n};
    make_operands(&problem, type);
    if (spec->alter)
        spec->alter(&problem);
    for (size_t i = 0; i < EXPERTS_TENSORS; i++)
        fused_tensor_encode(&problem.tensors[i]);

    const double token_work = experts_flops(&problem) / 2 / (double) n;
    const uint64_t count = (uint64_t) fmin(fmax((double) budget / token_work, 2), (double) n);
    problem.token_count = count;
    problem.tokens = reference_sample(n, count);
    problem.values = must_alloc(count * spec->m, sizeof(double));
    problem.product_norms = must_alloc(count, sizeof(double));
    problem.term_norms = must_alloc(count, sizeof(double));
    for (uint64_t sample = 0; sample < count; sample++)
        solve_token(&problem, sample);
    return problem;
}

void experts_problem_free(struct experts_problem *problem)
{
    for (size_t i = 0; i < EXPERTS_MATRICES; i++)
        free((void *) problem->w[i].blocks);
    for (size_t i = 0; i < EXPERTS_TENSORS; i++)
        fused_tensor_free(&problem->tensors[i]);
    free(problem->tokens);
    free(problem->values);
    free(problem->product_norms);
    free(problem->term_norms);
}

double experts_flops(const struct experts_problem *problem)
{
    const struct experts_case *spec = problem->spec;
    return 2 * (double) (spec->hidden * (2 * spec->k + spec->m)) *
           (double) (spec->used * problem->n);
}

uint64_t experts_weight_bytes(const struct experts_problem *problem)
{
    const struct experts_case *spec = problem->spec;
    bool *is_used = must_alloc(spec->experts, sizeof *is_used);
    uint64_t used = 0, bytes = 0;
    for (uint64_t i = 0; i < spec->used * problem->n; i++) {
        bool *it = &is_used[(uint64_t) problem->tensors[EXPERTS_IDS].values[i]];
        used += !*it;
        *it = true;
    }
    free(is_used);
    for (size_t i = 0; i < EXPERTS_MATRICES; i++)
        bytes += matrices_bytes(&problem->w[i]) / spec->experts * used;
    return bytes;
}

struct fused_verdict experts_compare(const struct experts_problem *problem,
                                     enum qmat_precision precision, const float *y)
{
    const uint64_t m = problem->spec->m;
    const double bound = mul_mat_error_bound(problem->w[EXPERTS_UP].type, precision);
    const double rounding = problem->spec->y_type == QMAT_TYPE_F32 ? 0 : 5e-4; /* or f16 */
    struct fused_verdict verdict = {0};
    for (uint64_t sample = 0; sample < problem->token_count; sample++) {
        const float *got = &y[problem->tokens[sample] * m];
        const double *values = &problem->values[sample * m];
        /* A token that depends on NaN or infinity may hold anything. */
        if (!isfinite(problem->term_norms[sample]))
            continue;
        double sum = 0;
        for (uint64_t i = 0; i < m; i++)
            sum += pow(got[i] - values[i], 2);
        const double allowed = bound * problem->product_norms[sample] +
                               (NODES_BOUND + rounding) * problem->term_norms[sample];
        const double error = isnan(sum) ? INFINITY : sum == 0 ? 0 : sqrt(sum) / allowed * bound;
        verdict.error = fmax(verdict.error, error);
        if (error > bound && !verdict.failure)
            verdict.failure =
                must_format("token %" PRIu64 ": error %.1e; it starts with %.7g, not %.7g",
                            problem->tokens[sample], error, *got, *values);
    }
    return verdict;
}
