/* Contexts, devices and operands for the tests of the core. A failure here ends the test. */
#ifndef TESTS_FIXTURE_H
#define TESTS_FIXTURE_H

#include "tap.h"
#include "tools/harness/util.h"
#include "tools/ops/mul_mat/product.h"

struct fixture {
    qmat_context *context;
    qmat_device *device; /* NULL until fixture_open() */
    char warnings[4096]; /* all that the context has logged as such */
};

/* NULL stands for the built plugins, and for no cache. */
struct fixture *fixture_create(const char *plugin_path, const char *cache_dir);

/* Opens the cpu runtime's device, and returns the fixture. Either string may be NULL. */
struct fixture *fixture_open(struct fixture *fixture, const char *plugin, const char *settings);

/* The built cpu plugin, alone. */
struct fixture *fixture_cpu(const char *settings);

/* vulkan-generic-simt, on the best Vulkan device. */
struct fixture *fixture_vulkan(const char *settings);

void fixture_free(struct fixture *fixture);

/* An empty folder. It and its name last until the test ends. */
const char *new_folder(void);

/* Likewise, with the fakes of those names in it: see fakes/fakes.h. */
#define FAKES(...) new_folder_of_fakes((const char *const[]){__VA_ARGS__, NULL})
const char *new_folder_of_fakes(const char *const *names);

/* Copies a file, whose path is given from the top of the build tree. */
void copy_built_file(const char *path, const char *folder, const char *name);

/* `data` may be NULL, for zeros. */
qmat_buffer *new_buffer(qmat_device *device, const void *data, uint64_t bytes);

/* A dense tensor, from its lengths. */
#define TENSOR(BUFFER, OFFSET, TYPE, ...)                                                      \
    QMAT_PARAMS(qmat_tensor, .buffer = (BUFFER), .offset = (OFFSET), .type = QMAT_TYPE_##TYPE, \
                .shape = {__VA_ARGS__},                                                        \
                .dims = sizeof((uint64_t[]){__VA_ARGS__}) / sizeof(uint64_t))

/* Random weights of one matrix, on the host and on a device. */
struct matrix {
    struct matrices host;
    qmat_weights *weights;
};

struct matrix matrix_create(qmat_device *device, enum qmat_type type, uint64_t m, uint64_t k);
void matrix_free(const struct matrix *matrix);

/* Whether qmat_multiply() is right for n random vectors, at precision exact. Any thread. */
bool matrix_multiplies(const struct matrix *matrix, uint64_t n);

/* Compares floats as bits, which tells 0 from -0 and takes NaN as equal to itself. */
bool same_bits(const void *a, const void *b, size_t bytes);

#endif
