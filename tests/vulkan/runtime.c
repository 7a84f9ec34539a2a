/* Memory, transfers and threads in the shared Vulkan runtime. Runs the one test that it is given by
 * name, so that runtime.sh can tell which one a message of the validation layer belongs to. */
#include "tests/support/fixture.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MIB (UINT64_C(1) << 20)

enum {
    SLOTS = 300,
    REPLACEMENTS = 2000,
    THREADS = 4,
    ROUNDS = 25,
};

static qmat_device *device;

static uint32_t next_random(uint32_t *seed)
{
    *seed = *seed * 1664525 + 1013904223;
    return *seed >> 8;
}

/* For the caller to free(). */
static uint8_t *random_bytes(uint64_t bytes, uint32_t seed)
{
    uint8_t *data = must_alloc(bytes, 1);
    for (uint64_t i = 0; i < bytes; i++)
        data[i] = (uint8_t) (next_random(&seed) >> 16);
    return data;
}

static bool holds(const qmat_buffer *buffer, uint64_t offset, const uint8_t *data, uint64_t bytes)
{
    uint8_t *read = must_alloc(bytes, 1);
    MUST(qmat_buffer_read(buffer, offset, read, bytes));
    const bool same = same_bits(read, data, bytes);
    free(read);
    return same;
}

/* A buffer, and what it should hold. */
struct filled {
    qmat_buffer *buffer;
    uint8_t *data;
    uint64_t bytes;
};

static struct filled filled_create(uint64_t bytes, uint32_t seed)
{
    uint8_t *data = random_bytes(bytes, seed);
    return (struct filled){new_buffer(device, data, bytes), data, bytes};
}

/* Returns whether it was intact to the end. An empty one is. */
static bool filled_free(struct filled *filled)
{
    const bool intact = !filled->buffer || holds(filled->buffer, 0, filled->data, filled->bytes);
    qmat_buffer_destroy(filled->buffer);
    free(filled->data);
    *filled = (struct filled){0};
    return intact;
}

/* Most lie about a multiple of the alignment. The others fill several blocks of 64 MiB, and lie
 * about the 4 MiB from which a buffer gets a block of its own. */
static uint64_t random_size(uint32_t *seed)
{
    const uint64_t about =
        next_random(seed) % 6 ? 256 * (uint64_t) (1 + next_random(seed) % 40) : 4 * MIB;
    return about + 1 - next_random(seed) % 4;
}

/* Each is written whole, so of two that overlap, the older loses its contents. */
static bool test_buffers(void)
{
    struct filled slots[SLOTS] = {0};
    uint32_t seed = 1;
    bool intact = true;
    for (uint32_t round = 0; round < REPLACEMENTS; round++) {
        struct filled *slot = &slots[next_random(&seed) % SLOTS];
        if (slot->buffer)
            intact &= filled_free(slot);
        else
            *slot = filled_create(random_size(&seed), round);
    }
    for (size_t i = 0; i < SLOTS; i++)
        intact &= filled_free(&slots[i]);
    return intact;
}

/* Staging buffers have 4 MiB each, and every 8 MiB bring another thread, up to four. */
static bool test_transfers(void)
{
    const uint64_t sizes[] = {1,           4 * MIB - 1,  4 * MIB,
                              4 * MIB + 1, 8 * MIB,      13 * MIB + 5,
                              16 * MIB,    24 * MIB + 1, 41 * MIB + 7};
    struct filled whole = filled_create(42 * MIB + 3, 0);
    bool right = true;
    for (uint32_t i = 0; i < COUNT_OF(sizes); i++) {
        const uint64_t offset = 1 + 4098 * (uint64_t) i;
        uint8_t *part = random_bytes(sizes[i], 1 + i);
        MUST(qmat_buffer_write(whole.buffer, offset, part, sizes[i]));
        memcpy(whole.data + offset, part, sizes[i]);
        free(part);
        right &= holds(whole.buffer, offset + 2, whole.data + offset + 2, sizes[i]);
        right &= holds(whole.buffer, 0, whole.data, whole.bytes);
    }
    return filled_free(&whole) && right;
}

static bool test_exhaustion(void)
{
    struct filled before = filled_create(1000, 1);
    qmat_buffer *buffer = NULL;
    const uint64_t too_many = qmat_device_get_info(device)->memory_bytes + 1;
    const bool refused = qmat_buffer_create(device, too_many, &buffer) == QMAT_NO_MEMORY &&
                         strstr(qmat_last_error(), "bytes are more than");
    struct filled after = filled_create(1000, 2);
    const bool intact = filled_free(&before);
    return filled_free(&after) && intact && refused;
}

/* With the quirk "unified-memory", whose local heap holds one of these. */
static bool test_second_heap(void)
{
    uint64_t free_bytes;
    MUST(qmat_device_get_free_memory(device, &free_bytes));
    bool right = free_bytes > 1024 * MIB && qmat_device_get_info(device)->memory_bytes > 1024 * MIB;
    struct filled large[2];
    for (uint32_t i = 0; i < COUNT_OF(large); i++)
        large[i] = filled_create(50 * MIB, i);
    struct filled small = filled_create(1000, 0);
    for (size_t i = 0; i < COUNT_OF(large); i++)
        right &= filled_free(&large[i]);
    return filled_free(&small) && right;
}

/* Precision exact keeps to the mat-vec kernel, so this is the way to the other one. */
static bool multiplies_by_default(const struct matrix *matrix, uint64_t n)
{
    struct problem problem = problem_mul_mat(&matrix->host, n, 1, 1, n);
    struct reference *reference = product_reference(&problem, REFERENCE_WHOLE);
    float *y = must_alloc(matrix->host.shape[1] * n, sizeof *y);
    MUST(qmat_multiply(matrix->weights, problem.src[SRC_X].data, n, QMAT_PRECISION_DEFAULT, y));
    const bool right = reference_compare(reference, y).error <=
                       mul_mat_error_bound(matrix->host.type, QMAT_PRECISION_DEFAULT);
    free(y);
    reference_free(reference);
    problem_free(&problem);
    return right;
}

/* Lavapipe binds 128 MiB at most. f32 gets past that with the least arithmetic. */
static bool test_large_weights(void)
{
    const struct matrix matrix = matrix_create(device, QMAT_TYPE_F32, 8300, 4096);
    const bool right = qmat_weights_get_info(matrix.weights)->device_bytes > 129 * MIB &&
                       matrix_multiplies(&matrix, 1) && multiplies_by_default(&matrix, 5);
    matrix_free(&matrix);
    return right;
}

struct worker {
    pthread_t thread;
    const struct matrix *shared;
    uint32_t number;
    bool passed;
};

static bool copies(uint64_t bytes, uint32_t seed)
{
    struct filled from = filled_create(bytes, seed);
    qmat_buffer *to = new_buffer(device, NULL, bytes);
    qmat_list *list = NULL;
    MUST(qmat_list_create(device, &list));
    MUST(qmat_list_copy(list, to, 0, from.buffer, 0, bytes));
    MUST(qmat_list_submit(list));
    MUST(qmat_list_wait(list, QMAT_FOREVER));
    const bool copied = holds(to, 0, from.data, bytes);
    qmat_list_destroy(list);
    qmat_buffer_destroy(to);
    return filled_free(&from) && copied;
}

/* All threads come to need the same codebook and pipelines at once. */
static void *work(void *data)
{
    struct worker *worker = data;
    const struct matrix own = matrix_create(device, QMAT_TYPE_IQ4_XS, 40 + worker->number, 512);
    worker->passed = true;
    for (uint32_t round = 0; round < ROUNDS; round++) {
        worker->passed &= multiplies_by_default(&own, 1);
        worker->passed &= multiplies_by_default(worker->shared, 5 + (worker->number + round) % 12);
        worker->passed &= copies(1 + 1000 * (uint64_t) round, worker->number);
    }
    matrix_free(&own);
    return NULL;
}

static bool test_threads(void)
{
    const struct matrix shared = matrix_create(device, QMAT_TYPE_Q6_K, 70, 512);
    struct worker workers[THREADS];
    for (uint32_t i = 0; i < THREADS; i++) {
        workers[i] = (struct worker){.number = i, .shared = &shared};
        if (pthread_create(&workers[i].thread, NULL, work, &workers[i]))
            tap_bail_out("cannot start a thread");
    }
    bool passed = true;
    for (size_t i = 0; i < THREADS; i++) {
        pthread_join(workers[i].thread, NULL);
        passed &= workers[i].passed;
    }
    matrix_free(&shared);
    return passed;
}

static const struct test {
    const char *name;
    bool (*run)(void);
} tests[] = {
    {"buffers", test_buffers},       {"transfers", test_transfers},
    {"exhaustion", test_exhaustion}, {"large-weights", test_large_weights},
    {"threads", test_threads},       {"second-heap", test_second_heap},
};

static const struct test *find_test(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(tests); i++)
        if (strcmp(tests[i].name, name) == 0)
            return &tests[i];
    tap_bail_out("no test is named \"%s\"", name);
}

int main(int argc, char **argv)
{
    const struct test *test = find_test(argc == 2 ? argv[1] : "");
    struct fixture *fixture = fixture_vulkan(NULL);
    device = fixture->device;
    tap_ok(test->run(), "%s", test->name);
    fixture_free(fixture);
    return tap_done();
}
