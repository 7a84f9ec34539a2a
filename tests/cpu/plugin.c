/* What is particular to the cpu plugin. `qmat check` holds it to the contract that all share. */
#include "tests/support/fixture.h"
#include "tools/harness/generate.h"

#include <dirent.h>
#include <float.h>
#include <math.h>
#include <sched.h>
#include <stdlib.h>

/* Each ends inside the plugin's second unit of work: 32 rows, 256 vectors, 1024 terms. */
enum {
    M = 37,
    N = 259,
    K = 1280,
};

static void test_every_type(qmat_device *device)
{
    const struct qmat_type_info *type;
    size_t count = 0;
    for (; (type = qmat_type_at(count)); count++) {
        struct matrix matrix = matrix_create(device, type->type, M, K + type->block_weights);
        tap_ok(matrix_multiplies(&matrix, 1) && matrix_multiplies(&matrix, N), "%s", type->name);
        matrix_free(&matrix);
    }
    tap_ok(count == 29, "that is all 29 types");
}

static void multiply_with(const char *settings, const float *x, uint64_t n, float *y)
{
    struct fixture *fixture = fixture_cpu(settings);
    struct matrix matrix = matrix_create(fixture->device, QMAT_TYPE_Q4_K, M, K);
    MUST(qmat_multiply(matrix.weights, x, n, QMAT_PRECISION_EXACT, y));
    matrix_free(&matrix);
    fixture_free(fixture);
}

static void test_same_bits(void)
{
    static float x[N][K], expected[N][M], y[N][M];
    generate_activations((uint64_t) N * K, 1, &x[0][0]);
    multiply_with("cpu.threads=1", &x[0][0], N, &expected[0][0]);
    multiply_with("cpu.threads=7", &x[0][0], N, &y[0][0]);
    tap_ok(same_bits(y, expected, sizeof y), "the bits do not depend on the number of threads");

    static const uint64_t counts[] = {1, 2, 3, 9, 257};
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        uint64_t first = N - counts[i];
        multiply_with("cpu.threads=2", x[first], counts[i], &y[0][0]);
        tap_ok(same_bits(y, expected[first], counts[i] * sizeof y[0]),
               "nor on a vector's place in a batch of %d", (int) counts[i]);
    }
}

/* One row of equal weights, times `first` in one half of the vector and `second` in the other. */
static double dot(qmat_device *device, uint64_t k, float weight, float first, float second)
{
    float *w = must_alloc(k, sizeof *w), *x = must_alloc(k, sizeof *x), y = NAN;
    for (uint64_t i = 0; i < k; i++) {
        w[i] = weight;
        x[i] = i < k / 2 ? first : second;
    }
    qmat_weights *weights = NULL;
    MUST(qmat_weights_create(
        device, QMAT_PARAMS(qmat_weights_params, .dims = 1, .shape = {k}, .blocks = w), &weights));
    MUST(qmat_multiply(weights, x, 1, QMAT_PRECISION_EXACT, &y));
    qmat_weights_destroy(weights);
    free(x);
    free(w);
    return y;
}

static bool is_near(double got, double expected)
{
    return fabs(got - expected) <= 1e-5 * fabs(expected);
}

static void test_extremes(qmat_device *device)
{
    tap_ok(is_near(dot(device, QMAT_MAX_K, 0.1F, 0.7F, 0.7F), 0.07 * QMAT_MAX_K),
           "the longest sum of equal terms does not drift");
    tap_ok(dot(device, 4096, 2, FLT_MAX, -FLT_MAX) == 0, "the largest activations cancel");
    tap_ok(is_near(dot(device, 1 << 20, 1e-6F, 1e-37F, 1e-37F), 1e-43 * (1 << 20)),
           "terms that would underflow are summed");
}

static int count_threads(void)
{
    int count = 0;
    DIR *tasks = opendir("/proc/self/task");
    if (!tasks)
        tap_bail_out("cannot list this process's threads");
    for (const struct dirent *entry; (entry = readdir(tasks));)
        count += entry->d_name[0] != '.';
    closedir(tasks);
    return count;
}

/* Runs first, since a thread that has been joined may still be listed for a moment. */
static void test_thread_count(void)
{
    struct fixture *first = fixture_cpu(NULL); /* lets a sanitizer start its own threads */
    int before = count_threads();
    struct fixture *five = fixture_cpu("cpu.threads=5");
    tap_ok(count_threads() == before + 5, "cpu.threads sets the number of threads");

    cpu_set_t allowed, one;
    sched_getaffinity(0, sizeof allowed, &allowed);
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof one, &one);
    struct fixture *pinned = fixture_cpu(NULL);
    sched_setaffinity(0, sizeof allowed, &allowed);
    tap_ok(count_threads() == before + 6, "by default it follows the affinity mask");

    fixture_free(pinned);
    fixture_free(five);
    fixture_free(first);
}

int main(void)
{
    test_thread_count();
    test_same_bits();
    struct fixture *fixture = fixture_cpu(NULL);
    test_every_type(fixture->device);
    test_extremes(fixture->device);
    fixture_free(fixture);
    return tap_done();
}
