/* A buffer costs the same to create and destroy however many are alive. The cost is counted in
 * instructions, by stepping through a child process. The argument names the device. */
#include "tests/support/fixture.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    FEW = 500,
    MANY = 50000,
    SAMPLES = 5,
    BYTES = 256,
    MAX_STEPS = 100000, /* of one sample */
};

static void fail_unless(bool condition)
{
    if (!condition)
        _exit(1);
}

/* A sample replaces one of the newest buffers by a larger one, which fits no gap. SIGUSR1 marks its
 * start and its end. */
static void run_child(const char *name)
{
    static qmat_buffer *buffers[MANY];
    qmat_context *context = NULL;
    qmat_device *device;
    fail_unless(ptrace(PTRACE_TRACEME, 0, NULL, NULL) == 0 && !qmat_context_create(NULL, &context));
    fail_unless(
        !qmat_device_open(context, QMAT_PARAMS(qmat_device_params, .device = name), &device));
    for (size_t alive = 1; alive <= MANY; alive++) {
        fail_unless(!qmat_buffer_create(device, BYTES, &buffers[alive - 1]));
        for (size_t i = 1; (alive == FEW || alive == MANY) && i <= SAMPLES; i++) {
            raise(SIGUSR1);
            qmat_buffer_destroy(buffers[alive - 2 * i]);
            fail_unless(!qmat_buffer_create(device, UINT64_C(2) * BYTES, &buffers[alive - 2 * i]));
            raise(SIGUSR1);
        }
    }
    _exit(0);
}

/* Returns whether the child stopped at a mark. */
static bool wait_for(pid_t child)
{
    int status;
    if (waitpid(child, &status, 0) != child || !WIFSTOPPED(status))
        tap_bail_out("the child has ended");
    return WSTOPSIG(status) == SIGUSR1;
}

/* The least of the samples, since malloc() sometimes has more to do. */
static long count_steps(pid_t child)
{
    long least = MAX_STEPS;
    for (size_t i = 0; i < SAMPLES; i++) {
        while (!wait_for(child))
            ptrace(PTRACE_CONT, child, NULL, NULL);
        long steps = 0;
        do
            ptrace(++steps < least ? PTRACE_SINGLESTEP : PTRACE_CONT, child, NULL, NULL);
        while (!wait_for(child));
        least = MIN(least, steps);
        ptrace(PTRACE_CONT, child, NULL, NULL);
    }
    return least;
}

int main(int argc, char **argv)
{
    const char *name = argc > 1 ? argv[1] : "cpu";
    const pid_t child = fork();
    if (child == 0)
        run_child(name);
    if (child < 0)
        tap_bail_out("cannot start a process");
    const long few = count_steps(child), many = count_steps(child);
    int status;
    const bool ended = waitpid(child, &status, 0) == child && status == 0;
    tap_ok(ended && few > 100 && few < MAX_STEPS && many < 2 * few,
           "%s: %ld instructions among %d buffers, and %ld among %d", name, few, FEW, many, MANY);
    return tap_done();
}
