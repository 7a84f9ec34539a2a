#include "fixture.h"

#include <errno.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static char *folders[64];
static size_t folder_count;

static void keep_warning(void *data, enum qmat_log_level level, const char *message)
{
    struct fixture *fixture = data;
    size_t used = strlen(fixture->warnings);
    if (level == QMAT_LOG_WARNING)
        snprintf(fixture->warnings + used, sizeof fixture->warnings - used, "%s; ", message);
}

struct fixture *fixture_create(const char *plugin_path, const char *cache_dir)
{
    struct fixture *fixture = must_alloc(1, sizeof *fixture);
    MUST(qmat_context_create(QMAT_PARAMS(qmat_context_params, .plugin_path = plugin_path,
                                         .cache_dir = cache_dir ? cache_dir : "",
                                         .log = keep_warning, .log_data = fixture),
                             &fixture->context));
    return fixture;
}

struct fixture *fixture_open(struct fixture *fixture, const char *plugin, const char *settings)
{
    MUST(qmat_device_open(
        fixture->context,
        QMAT_PARAMS(qmat_device_params, .device = "cpu:0", .plugin = plugin, .settings = settings),
        &fixture->device));
    return fixture;
}

struct fixture *fixture_cpu(const char *settings)
{
    return fixture_open(fixture_create(BUILD_DIR "/plugins/cpu/.libs", NULL), "cpu", settings);
}

struct fixture *fixture_vulkan(const char *settings)
{
    struct fixture *fixture = fixture_create(NULL, NULL);
    MUST(qmat_device_open(fixture->context,
                          QMAT_PARAMS(qmat_device_params, .device = "vulkan",
                                      .plugin = "vulkan-generic-simt", .settings = settings),
                          &fixture->device));
    return fixture;
}

void fixture_free(struct fixture *fixture)
{
    qmat_device_close(fixture->device);
    qmat_context_destroy(fixture->context);
    free(fixture);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void) status, (void) kind, (void) walk;
    return remove(path);
}

static void remove_folders(void)
{
    for (size_t i = 0; i < folder_count; i++) {
        nftw(folders[i], remove_entry, 8, FTW_DEPTH | FTW_PHYS);
        free(folders[i]);
    }
}

/* In the build tree, since /tmp may not allow libraries to run. */
const char *new_folder(void)
{
    char *folder = must_format("%s/tests/scratch-XXXXXX", BUILD_DIR);
    if (folder_count == COUNT_OF(folders) || !mkdtemp(folder))
        tap_bail_out("cannot make folder number %zu, %s", folder_count + 1, folder);
    if (folder_count == 0)
        atexit(remove_folders);
    return folders[folder_count++] = folder;
}

void copy_built_file(const char *path, const char *folder, const char *name)
{
    char *source = must_format("%s/%s", BUILD_DIR, path);
    char *target = must_format("%s/%s", folder, name);
    FILE *from = fopen(source, "rb");
    FILE *to = fopen(target, "wb");
    for (int byte; from && to && (byte = getc(from)) != EOF;)
        putc(byte, to);
    if (!from || !to || fclose(from) || fclose(to))
        tap_bail_out("cannot copy %s to %s: %s", source, target, strerror(errno));
    free(source);
    free(target);
}

const char *new_folder_of_fakes(const char *const *names)
{
    const char *folder = new_folder();
    for (; *names; names++) {
        char *file = must_format("%s.so", *names);
        copy_built_file("tests/fakes/.libs/fake.so", folder, file);
        free(file);
    }
    return folder;
}

qmat_buffer *new_buffer(qmat_device *device, const void *data, uint64_t bytes)
{
    qmat_buffer *buffer = NULL;
    void *zeros = must_alloc(bytes, 1);
    MUST(qmat_buffer_create(device, bytes, &buffer));
    MUST(qmat_buffer_write(buffer, 0, data ? data : zeros, bytes));
    free(zeros);
    return buffer;
}

struct matrix matrix_create(qmat_device *device, enum qmat_type type, uint64_t m, uint64_t k)
{
    struct matrix matrix = {.host = {.type = type, .shape = {k, m, 1, 1}}};
    matrices_generate(&matrix.host, m + k);
    MUST(matrices_upload(device, &matrix.host, QMAT_OP_MUL_MAT, QMAT_PRECISION_EXACT,
                         &matrix.weights));
    return matrix;
}

void matrix_free(const struct matrix *matrix)
{
    qmat_weights_destroy(matrix->weights);
    free((void *) matrix->host.blocks);
}

bool matrix_multiplies(const struct matrix *matrix, uint64_t n)
{
    struct problem problem = problem_mul_mat(&matrix->host, n, 1, 1, n);
    struct reference *reference = product_reference(&problem, REFERENCE_WHOLE);
    float *y = must_alloc(matrix->host.shape[1] * n, sizeof *y);
    bool right =
        !qmat_multiply(matrix->weights, problem.src[SRC_X].data, n, QMAT_PRECISION_EXACT, y) &&
        reference_compare(reference, y).error <= 1e-5;
    free(y);
    reference_free(reference);
    problem_free(&problem);
    return right;
}

bool same_bits(const void *a, const void *b, size_t bytes)
{
    return memcmp(a, b, bytes) == 0;
}
