/* What the parts of bench/compare share. A failure of a library ends the program with its cause; a
 * wrong result only withholds its row, and shows in the exit status. */
#ifndef BENCH_BENCH_H
#define BENCH_BENCH_H

#include "tools/harness/profiler.h"
#include "tools/harness/util.h"
#include "tools/ops/mul_mat/ops.h"

enum {
    BENCHMARK_TYPES = 23,
    MAX_PRECISIONS = 3,
    /* The layer at which most figures are taken: the down projection of an 8B model. */
    DEFAULT_M = 4096,
    DEFAULT_K = 14336,
};

struct bench {
    const char *suite;
    qmat_device *device;
    struct peer *peer;         /* or NULL */
    struct ceilings *ceilings; /* or NULL */

    uint64_t types; /* bit t is set if type t is wanted */
    enum qmat_precision precisions[MAX_PRECISIONS];
    size_t precision_count;
    double warmup;
    uint64_t shrink; /* divides the sizes, for software devices */
    bool compile_only;

    size_t wrong_results;
};

/* A line of the CSV. Numbers that do not apply are 0, and are left empty. */
struct row {
    const char *op, *plugin;
    enum qmat_precision precision;
    enum qmat_type type;
    uint64_t m, n, k;
    uint64_t matrices; /* experts, heads or tensors */
    double us, error;
    const char *peer;
    double peer_us, peer_error;
    uint64_t bytes; /* of GGUF weights that are read */
    const char *bound;
    double floor_us;
    double packed; /* device bytes for each GGUF byte */
    uint64_t host_bytes;
    const char *settings;
};

/* Each benchmark type, or NULL past the last. */
const struct qmat_type_info *benchmark_type(size_t index);

bool bench_wants(const struct bench *bench, enum qmat_type type);

/* One matrix or several, with m and k shrunk. It has no blocks yet. */
struct matrices bench_matrices(const struct bench *bench, enum qmat_type type, uint64_t m,
                               uint64_t k, uint64_t count);

void print_header(void);

/* Prints the row if its result is `correct`, and otherwise counts and reports it. */
void bench_report(struct bench *bench, const struct row *row, bool correct);

#endif
