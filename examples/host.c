/* Multiplies a small q8_0 matrix by a vector, on the best device of this machine.
 * Build: cc host.c $(pkg-config --cflags --libs qmat) */
#include <qmat.h>
#include <stdio.h>

enum {
    M = 4,
    K = 32,
};

int main(void)
{
    /* Blocks as a GGUF file holds them: an f16 scale (here 0.5), then 32 signed bytes. */
    struct {
        uint16_t scale;
        int8_t codes[K];
    } blocks[M] = {{0x3800, {2}}, {0x3800, {0, 4}}, {0x3800, {2, 2, 2}}, {0x3800, {-6}}};
    const float x[K] = {1, 2, 3};
    float y[M];

    qmat_context *context = NULL;
    qmat_device *device = NULL;
    qmat_weights *weights = NULL;
    const struct qmat_weights_params *matrix = QMAT_PARAMS(
        qmat_weights_params, .type = QMAT_TYPE_Q8_0, .dims = 2, .shape = {K, M}, .blocks = blocks);

    const bool failed = qmat_context_create(NULL, &context) ||
                        qmat_device_open(context, NULL, &device) ||
                        qmat_weights_create(device, matrix, &weights) ||
                        qmat_multiply(weights, x, 1, QMAT_PRECISION_DEFAULT, y);
    if (failed)
        fprintf(stderr, "%s\n", qmat_last_error());
    else
        printf("%s: %.2f %.2f %.2f %.2f\n", qmat_weights_get_info(weights)->plugin, y[0], y[1],
               y[2], y[3]);

    qmat_weights_destroy(weights);
    qmat_device_close(device);
    qmat_context_destroy(context);
    return failed;
}
