/* A child process gets errors from what it inherits, and can destroy it. The argument names the
 * runtime. Without the checks a child hangs, until its alarm ends it. */
#include "tests/support/fixture.h"

#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    M = 8,
    K = 256,
    ALARM_SECONDS = 60,
};

static const char *runtime = "cpu";
static struct fixture *fixture;
static struct matrix matrix;
static qmat_buffer *buffer;
static qmat_list *running, *recording;

static enum qmat_status open_device(struct fixture *on)
{
    return qmat_device_open(
        on->context,
        QMAT_PARAMS(qmat_device_params, .device = runtime, .settings = "core.known_answers=0"),
        &on->device);
}

static enum qmat_status record(qmat_list *list)
{
    return qmat_list_mul_mat(list, QMAT_PARAMS(qmat_mul_mat, .weights = matrix.weights,
                                               .x = TENSOR(buffer, 0, F32, K),
                                               .y = TENSOR(buffer, sizeof(float) * K, F32, M),
                                               .precision = QMAT_PRECISION_EXACT));
}

static bool refused(enum qmat_status status)
{
    if (status == QMAT_DEVICE_LOST && strstr(qmat_last_error(), "fork()"))
        return true;
    fprintf(stderr, "# status %d: %s\n", status, qmat_last_error());
    return false;
}

static void ignore_choice(void *data, const struct qmat_choice *choice)
{
    (void) data, (void) choice;
}

static bool every_use_is_refused(void)
{
    qmat_device *device = fixture->device;
    const struct qmat_tensor *x = TENSOR(buffer, 0, F32, K);
    const struct qmat_node *add =
        QMAT_PARAMS(qmat_node, .opcode = QMAT_NODE_ADD, .src = {x, x}, .dst = x);
    float data[K] = {0};
    qmat_buffer *other;
    qmat_list *list;
    qmat_weights *weights;
    uint64_t number;
    void *pinned;
    return refused(qmat_multiply(matrix.weights, data, 1, QMAT_PRECISION_EXACT, data)) &&
           refused(qmat_list_wait(running, QMAT_FOREVER)) && refused(qmat_list_submit(running)) &&
           refused(qmat_list_elapsed(running, &number)) && refused(qmat_list_reset(recording)) &&
           refused(record(recording)) && refused(qmat_list_node(recording, add)) &&
           refused(qmat_list_submit(recording)) && refused(qmat_list_create(device, &list)) &&
           refused(qmat_buffer_create(device, 4, &other)) &&
           refused(qmat_buffer_create_pinned(device, 4, &other, &pinned)) &&
           refused(qmat_buffer_write(buffer, 0, data, 4)) &&
           refused(qmat_buffer_read(buffer, 0, data, 4)) &&
           refused(qmat_weights_write(matrix.weights, 0, M, matrix.host.blocks)) &&
           refused(qmat_weights_read(matrix.weights, 0, 1, data)) &&
           refused(qmat_weights_create(
               device, QMAT_PARAMS(qmat_weights_params, .dims = 1, .shape = {K}), &weights)) &&
           refused(qmat_device_get_free_memory(device, &number)) &&
           refused(qmat_device_supports_node(device, add)) &&
           refused(qmat_device_explain(device, QMAT_TYPE_F32, QMAT_OP_MUL_MAT, true, ignore_choice,
                                       NULL));
}

static bool destroy_all(void)
{
    qmat_list_destroy(running);
    qmat_list_destroy(recording);
    qmat_buffer_destroy(buffer);
    matrix_free(&matrix);
    fixture_free(fixture);
    return true;
}

static bool multiplies_on(struct fixture *own)
{
    if (open_device(own) != QMAT_OK)
        return false;
    const struct matrix fresh = matrix_create(own->device, QMAT_TYPE_F32, M, K);
    const bool right = matrix_multiplies(&fresh, 1);
    matrix_free(&fresh);
    fixture_free(own);
    return right;
}

/* Only the processor needs nothing of the driver's instance. */
static bool opens_from_inherited_context(void)
{
    return strcmp(runtime, "cpu") == 0 ? multiplies_on(fixture) : refused(open_device(fixture));
}

/* An OpenCL driver starts once in a process. */
static bool opens_from_new_context(void)
{
    struct fixture *own = fixture_create(NULL, NULL);
    if (strcmp(runtime, "opencl") != 0)
        return multiplies_on(own);
    return open_device(own) == QMAT_UNSUPPORTED && strstr(qmat_last_error(), "fork()");
}

static bool in_child(bool (*run)(void))
{
    fflush(stdout);
    const pid_t child = fork();
    if (child == 0) {
        alarm(ALARM_SECONDS);
        _exit(!run());
    }
    int status;
    return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

int main(int argc, char **argv)
{
    runtime = argc > 1 ? argv[1] : runtime;
    fixture = fixture_create(NULL, NULL);
    MUST(open_device(fixture));
    matrix = matrix_create(fixture->device, QMAT_TYPE_F32, M, K);
    buffer = new_buffer(fixture->device, NULL, sizeof(float) * (K + M));
    MUST(qmat_list_create(fixture->device, &recording));
    MUST(qmat_list_create(fixture->device, &running));
    MUST(record(running));
    MUST(qmat_list_submit(running));

    tap_ok(in_child(every_use_is_refused), "a child's every use of the device is refused");
    tap_ok(in_child(destroy_all), "it can destroy all that it holds, and a running list too");
    MUST(qmat_list_wait(running, QMAT_FOREVER));
    tap_ok(in_child(opens_from_inherited_context), "an inherited context serves or refuses");
    tap_ok(in_child(opens_from_new_context), "so does a new one");
    tap_ok(matrix_multiplies(&matrix, 1), "the parent goes on");
    destroy_all();
    return tap_done();
}
