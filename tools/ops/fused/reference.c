/* The float64 results of a fused product, and their error bound.
 *
 * A product may be off by its bound times its 2-norm. That is taken as spread evenly over its
 * elements, and carried through the gate. The other steps add their own bounds. */
#include "fused.h"

#include "core/common/error_bound.h"
#include "tools/harness/util.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#define NODES_BOUND 3e-5 /* of the norm, the gate and rope together */

double fused_activate(enum qmat_activation function, double x)
{
    switch (function) {
    case QMAT_ACTIVATION_SILU:
        return x / (1 + exp(-x));
    case QMAT_ACTIVATION_GELU:
        return x / 2 * (1 + tanh(sqrt(2 / M_PI) * (x + 0.044715 * x * x * x)));
    case QMAT_ACTIVATION_GELU_ERF:
        return x / 2 * erfc(-x / M_SQRT2);
    case QMAT_ACTIVATION_GELU_QUICK:
        return x / (1 + exp(-1.702 * x));
    case QMAT_ACTIVATION_SIGMOID:
        return 1 / (1 + exp(-x));
    case QMAT_ACTIVATION_TANH:
        return tanh(x);
    default:
        return x < 0 ? 0 : x;
    }
}

static double norm_of(const double *values, uint64_t count)
{
    double sum = 0;
    for (uint64_t i = 0; i < count; i++)
        sum += values[i] * values[i];
    return sqrt(sum);
}

/* An absent tensor is all `otherwise`. */
static double value_at(const struct fused_tensor *tensor, uint64_t index, double otherwise)
{
    return tensor->values ? tensor->values[index] : otherwise;
}

static double *normed_tokens(const struct fused_reference *reference)
{
    const struct fused_problem *problem = reference->problem;
    const uint64_t k = problem->spec->k;
    double *normed = must_alloc(reference->token_count * k, sizeof *normed);
    for (uint64_t j = 0; j < reference->token_count; j++) {
        const double *x = &problem->x.values[reference->tokens[j] * k];
        const double total = pow(norm_of(x, k), 2) / (double) k + problem->spec->epsilon;
        const double factor = !problem->spec->norm ? 1 : total == 0 ? 0 : 1 / sqrt(total);
        for (uint64_t l = 0; l < k; l++)
            normed[j * k + l] = x[l] * factor * value_at(&problem->norm_weight, l, 1);
    }
    return normed;
}

static double *multiply(const struct matrices *w, const double *x, uint64_t tokens)
{
    const uint64_t k = w->shape[0], m = w->shape[1];
    double *y = must_alloc(tokens * m, sizeof *y);
    float *row = must_alloc(k, sizeof *row);
    for (uint64_t i = 0; i < m; i++) {
        qmat_decode(w->type, (const char *) w->blocks + i * type_bytes(w->type, k), k, row);
        for (uint64_t j = 0; j < tokens; j++) {
            double sum = 0;
            for (uint64_t l = 0; l < k; l++)
                sum += row[l] * x[j * k + l];
            y[j * m + i] = sum;
        }
    }
    free(row);
    return y;
}

static void rotate(const struct output_case *spec, const struct fused_tensor *factors,
                   double position, double *values)
{
    const struct qmat_rope_params *rope = spec->rope;
    const double scale = rope->frequency_scale != 0 ? rope->frequency_scale : 1;
    const double magnitude = rope->magnitude != 0 ? rope->magnitude : 1;
    const double width = fmax((double) rope->yarn_high - rope->yarn_low, 0.001);
    for (uint64_t pair = 0; pair < rope->dims / 2; pair++) {
        const double ramp = fmin(fmax(((double) pair - rope->yarn_low) / width, 0), 1);
        const double mix = rope->yarn_mix * (1 - ramp);
        const double angle = position * pow(rope->base, -2.0 * (double) pair / rope->dims) /
                             value_at(factors, pair, 1) * (scale * (1 - mix) + mix);
        const bool neox = rope->layout == QMAT_ROPE_NEOX;
        for (double *head = values; head < values + spec->m; head += spec->head_size) {
            double *a = &head[neox ? pair : 2 * pair], *b = a + (neox ? rope->dims / 2 : 1);
            const double first = *a;
            *a = (first * cos(angle) - *b * sin(angle)) * magnitude;
            *b = (first * sin(angle) + *b * cos(angle)) * magnitude;
        }
    }
}

/* Takes sampled token j from its product to its result. `gates` is NULL without a gate. */
static void finish_token(struct fused_reference *reference, size_t index, uint64_t j,
                         const double *gates)
{
    const struct output_case *spec = &reference->problem->spec->outputs[index];
    const struct fused_tensor *tensors = reference->problem->outputs[index].tensors;
    struct output_reference *output = &reference->outputs[index];
    const uint64_t m = spec->m, token = reference->tokens[j];
    double *values = &output->values[j * m];
    const double size = norm_of(values, m) / sqrt((double) m);
    const double gate_size = gates ? norm_of(&gates[j * m], m) / sqrt((double) m) : 0;
    double errors = 0, terms = 0;
    for (uint64_t i = 0; i < m; i++) {
        const double up = values[i] + value_at(&tensors[FUSED_BIAS], i, 0);
        const double gate =
            gates ? fused_activate(spec->gate,
                                   gates[j * m + i] + value_at(&tensors[FUSED_GATE_BIAS], i, 0))
                  : 1;
        values[i] = gate * up;
        errors += pow(fabs(gate) * size + MAX_SLOPE * gate_size * fabs(up), 2);
    }
    if (spec->rope)
        rotate(spec, &tensors[FUSED_FACTORS], tensors[FUSED_POSITIONS].values[token], values);
    for (uint64_t i = 0; i < m; i++) {
        const double residual = value_at(&tensors[FUSED_RESIDUAL], token * m + i, 0);
        terms += pow(fabs(values[i]) + fabs(residual), 2);
        values[i] += residual;
    }
    output->product_norms[j] = sqrt(errors) * (spec->rope ? fmax(spec->rope->magnitude, 1) : 1);
    output->term_norms[j] = sqrt(terms);
}

struct fused_reference fused_reference_make(const struct fused_problem *problem, uint64_t budget)
{
    const double token_work = fused_flops(problem) / 2 / (double) problem->n;
    const uint64_t count =
        (uint64_t) fmin(fmax((double) budget / token_work, 2), (double) problem->n);
    struct fused_reference reference = {problem, count,
                                        .tokens = reference_sample(problem->n, count)};
    double *x = normed_tokens(&reference);
    for (size_t i = 0; i < problem->count; i++) {
        const struct output_problem *output = &problem->outputs[i];
        reference.outputs[i] = (struct output_reference){multiply(&output->w, x, count),
                                                         must_alloc(count, sizeof(double)),
                                                         must_alloc(count, sizeof(double))};
        double *gates = output->gate.blocks ? multiply(&output->gate, x, count) : NULL;
        for (uint64_t j = 0; j < count; j++)
            finish_token(&reference, i, j, gates);
        free(gates);
    }
    free(x);
    return reference;
}

void fused_reference_free(struct fused_reference *reference)
{
    for (size_t i = 0; i < QMAT_MAX_FUSED_OUTPUTS; i++) {
        free(reference->outputs[i].values);
        free(reference->outputs[i].product_norms);
        free(reference->outputs[i].term_norms);
    }
    free(reference->tokens);
}

/* What storing a result adds to its error. q8_0 is the one quantized type among the cases. */
static double rounding_of(enum qmat_type type)
{
    return type == QMAT_TYPE_F32    ? 0
           : type == QMAT_TYPE_F16  ? 5e-4
           : type == QMAT_TYPE_BF16 ? 4e-3
                                    : 8e-3;
}

/* The row of y that a token goes to, or y's number of rows if there is none. */
static uint64_t row_of(const struct fused_tensor *tensors, uint64_t token)
{
    const double row = value_at(&tensors[FUSED_INDICES], token, (double) token);
    const uint64_t rows = tensors[FUSED_Y].rows;
    return row >= 0 && row < (double) rows ? (uint64_t) row : rows;
}

static char *check_other_rows(const struct fused_problem *problem, size_t index, const float *y)
{
    const struct fused_tensor *tensors = problem->outputs[index].tensors;
    const struct fused_tensor *before = &tensors[FUSED_Y];
    bool *written = must_alloc(before->rows + 1, sizeof *written);
    for (uint64_t token = 0; token < problem->n; token++)
        written[row_of(tensors, token)] = true;
    char *failure = NULL;
    for (uint64_t i = 0; !failure && i < before->rows * before->length; i++)
        if (!written[i / before->length] && y[i] != before->values[i])
            failure = must_format("output %zu: row %" PRIu64 " changed, and no index names it",
                                  index, i / before->length);
    free(written);
    return failure;
}

void fused_compare(const struct fused_reference *reference, size_t output,
                   enum qmat_precision precision, const float *y, struct fused_verdict *verdict)
{
    const struct fused_problem *problem = reference->problem;
    const struct output_problem *operands = &problem->outputs[output];
    const struct output_reference *right = &reference->outputs[output];
    const struct fused_tensor *result = &operands->tensors[FUSED_Y];
    const uint64_t m = result->length;
    const double bound = fmax(mul_mat_error_bound(operands->w.type, precision),
                              mul_mat_error_bound(operands->gate.type, precision));
    for (uint64_t j = 0; j < reference->token_count; j++) {
        const uint64_t row = row_of(operands->tensors, reference->tokens[j]);
        const double *values = &right->values[j * m];
        /* A token that depends on NaN or infinity may hold anything. */
        if (row == result->rows || !isfinite(norm_of(values, m)))
            continue;
        double sum = 0;
        uint64_t worst = 0;
        for (uint64_t i = 0; i < m; i++) {
            const double difference = fabs(y[row * m + i] - values[i]);
            sum += difference * difference;
            if (!isnan(y[row * m + worst]) &&
                !(difference <= fabs(y[row * m + worst] - values[worst])))
                worst = i;
        }
        const double allowed = bound * right->product_norms[j] +
                               (NODES_BOUND + rounding_of(result->type)) * right->term_norms[j];
        const double error = isnan(sum) ? INFINITY : sum == 0 ? 0 : sqrt(sum) / allowed * bound;
        verdict->error = fmax(verdict->error, error);
        if (error > bound && !verdict->failure)
            verdict->failure = must_format(
                "output %zu, token %" PRIu64 ": error %.1e; element %" PRIu64 " is %.7g, not %.7g",
                output, reference->tokens[j], error, worst, y[row * m + worst], values[worst]);
    }
    if (!verdict->failure)
        verdict->failure = check_other_rows(problem, output, y);
}
