/* Times opencl-adreno beside CLBlast and the read floor, on the best OpenCL device, and writes CSV.
 *
 *     bench/opencl/compare [M N K WARMUP_SECONDS]
 *
 * The exit status is 1 if a result is wrong. */
#include "peers.h"
#include "tools/harness/util.h"

#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

struct session {
    uint64_t m, n, k;
    double warmup;
    qmat_device *device;
    struct peers *peers;
};

struct variant {
    const char *name, *settings;
};

static const struct variant mul_mat_variants[] = {
    {"qmat tiled", "adreno.use_image=0"},
    {"qmat image", "adreno.use_image=1,adreno.image.weight_image=1"},
};

static const struct variant mat_vec_variants[] = {
    {"qmat mat-vec from a buffer", "adreno.mat_vec.weight_image=0"},
    {"qmat mat-vec from an image", "adreno.mat_vec.weight_image=1"},
};

static void report(const struct session *session, const struct problem *problem, const char *name,
                   struct measurement result)
{
    if (!result.correct)
        errx(EXIT_FAILURE, "%s: %s", name, measurement_failure(&result));
    printf("\"%s (stand-in for Adreno)\",%s,%s,%" PRIu64 ",%" PRIu64 ",%" PRIu64 ",%.2f,%.1e\n",
           qmat_device_get_info(session->device)->name, name, qmat_type_get(problem->w->type)->name,
           session->m, problem->dst_shape[1], session->k, result.us, result.deviation.error);
}

static void time_variants(const struct session *session, const struct problem *problem,
                          const struct reference *reference, const struct variant variants[2])
{
    struct profiler *profiler;
    must_succeed(profiler_create(session->device, problem->w,
                                 &(struct profiler_params){.op = &mul_mat_op}, &profiler));
    for (size_t i = 0; i < 2; i++) {
        struct measurement result;
        must_succeed(qmat_device_set(session->device, variants[i].settings));
        must_succeed(profiler_time(profiler, problem, reference, QMAT_PRECISION_DEFAULT,
                                   session->warmup, &result));
        report(session, problem, variants[i].name, result);
    }
    must_succeed(qmat_device_set(session->device, NULL));
    profiler_free(profiler);
}

static void compare(const struct session *session, enum qmat_type type, uint64_t n)
{
    struct matrices w = {type, {session->k, session->m, 1, 1}, NULL};
    void *blocks = matrices_generate(&w, 1);
    struct problem problem = problem_mul_mat(&w, n, 1, 1, 2);
    struct reference *reference = product_reference(&problem, REFERENCE_DEFAULT);

    time_variants(session, &problem, reference, n == 1 ? mat_vec_variants : mul_mat_variants);
    if (n == 1) {
        const double us = peers_read(session->peers, matrices_bytes(&w));
        report(session, &problem, "read floor", (struct measurement){.us = us, .correct = true});
    } else {
        report(session, &problem, "CLBlast SGEMM",
               peers_sgemm(session->peers, &problem, reference, false));
        report(session, &problem, "CLBlast SGEMM on transposed weights",
               peers_sgemm(session->peers, &problem, reference, true));
    }
    reference_free(reference);
    problem_free(&problem);
    free(blocks);
}

int main(int argc, char **argv)
{
    struct session session = {.m = 4096, .n = 512, .k = 14336, .warmup = TIMING_DEFAULT_WARMUP};
    if (argc == 5)
        session = (struct session){.m = strtoul(argv[1], NULL, 10),
                                   .n = strtoul(argv[2], NULL, 10),
                                   .k = strtoul(argv[3], NULL, 10),
                                   .warmup = strtod(argv[4], NULL)};
    if ((argc != 1 && argc != 5) || !session.m || session.n < 16 || !session.k || session.k % 256)
        errx(2,
             "takes M, N of 16 or more, K a multiple of 256, and seconds of warm-up; or nothing");

    qmat_context *context;
    must_succeed(qmat_context_create(NULL, &context));
    must_succeed(qmat_device_open(
        context, QMAT_PARAMS(qmat_device_params, .plugin = "opencl-adreno"), &session.device));
    session.peers = peers_open(qmat_device_get_info(session.device), session.warmup);

    printf("device,kernel,type,m,n,k,us,error\n");
    compare(&session, QMAT_TYPE_F16, session.n);
    const enum qmat_type common[] = {QMAT_TYPE_Q4_0, QMAT_TYPE_Q8_0, QMAT_TYPE_Q4_K,
                                     QMAT_TYPE_Q6_K};
    for (size_t i = 0; i < COUNT_OF(common); i++)
        compare(&session, common[i], 1);

    peers_close(session.peers);
    qmat_device_close(session.device);
    qmat_context_destroy(context);
    return EXIT_SUCCESS;
}
