/* The passes of an op compile side by side. The program stands before the loader, where it holds
 * each build until another has begun, and fails the first that is not on the main thread. */
#include "tests/faults/interpose.h"
#include "tests/support/fixture.h"

#include <pthread.h>
#include <time.h>
#include <unistd.h>
#include <vulkan/vulkan.h>

/* Only a run that fails waits this long. */
#define PATIENCE_SECONDS 60

enum {
    M = 16,
    N = 16,
    K = 256,
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t begun = PTHREAD_COND_INITIALIZER;
static unsigned builds;
static bool left_alone, failed_one;

INTERPOSED VkResult vkCreateComputePipelines(VkDevice device, VkPipelineCache cache, uint32_t count,
                                             const VkComputePipelineCreateInfo *info,
                                             const VkAllocationCallbacks *heap, VkPipeline *made)
{
    const struct timespec deadline = {.tv_sec = time(NULL) + PATIENCE_SECONDS};
    pthread_mutex_lock(&lock);
    builds++;
    pthread_cond_broadcast(&begun);
    while (builds < 2 && !left_alone)
        left_alone = pthread_cond_timedwait(&begun, &lock, &deadline) != 0;
    const bool fails = !failed_one && gettid() != getpid();
    failed_one |= fails;
    pthread_mutex_unlock(&lock);
    *made = VK_NULL_HANDLE;
    return fails ? VK_ERROR_OUT_OF_DEVICE_MEMORY
                 : REAL(vkCreateComputePipelines)(device, cache, count, info, heap, made);
}

int main(void)
{
    /* A call of its own keeps the loader among the program's libraries. */
    vkEnumerateInstanceVersion(&(uint32_t){0});
    struct fixture *fixture = fixture_vulkan("core.known_answers=0,mat_vec.limit=1");
    const struct matrix matrix = matrix_create(fixture->device, QMAT_TYPE_Q8_0, M, K);
    struct problem problem = problem_mul_mat(&matrix.host, N, 1, 1, 1);
    float y[N][M];

    tap_fails(
        qmat_multiply(matrix.weights, problem.src[SRC_X].data, N, QMAT_PRECISION_DEFAULT, y[0]),
        QMAT_NO_MEMORY, "cannot build simt", "a failure on another thread is reported");
    tap_ok(builds == 2 && !left_alone, "both passes were compiling at once");

    MUST(qmat_multiply(matrix.weights, problem.src[SRC_X].data, N, QMAT_PRECISION_DEFAULT, y[0]));
    struct reference *reference = product_reference(&problem, REFERENCE_WHOLE);
    tap_ok(builds == 3 && reference_compare(reference, y[0]).error <= 1e-3,
           "the next call builds the failed one alone, and is right");

    reference_free(reference);
    problem_free(&problem);
    matrix_free(&matrix);
    fixture_free(fixture);
    return tap_done();
}
