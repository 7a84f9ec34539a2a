#include "known_runs.h"

#include "core/common/parallel.h"

#include <stdlib.h>

struct runs {
    const struct known_problem *problem;
    struct known_run at[2];
};

static enum qmat_status compute(void *data, size_t index)
{
    struct runs *runs = data;
    const struct known_problem *problem = runs->problem;
    struct known_run *run = &runs->at[index];
    TRY(qmat_buffer_create(problem->device, problem->bytes, &run->buffer));
    TRY(qmat_list_create(problem->device, &run->list));
    TRY(problem->record(problem->data, run));
    if (!run->accepted)
        return QMAT_OK;
    run->result = malloc(problem->bytes);
    if (!run->result)
        return NO_MEMORY();
    TRY(qmat_buffer_write(run->buffer, 0, problem->operands, problem->bytes));
    TRY(qmat_list_submit(run->list));
    TRY(qmat_list_wait(run->list, QMAT_FOREVER));
    return qmat_buffer_read(run->buffer, 0, run->result, problem->bytes);
}

static bool is_right(const struct known_problem *problem, const struct known_run *run)
{
    for (size_t token = 0; run->accepted && token < run->n; token++) {
        if (problem->is_right(problem->data, run->result, token))
            continue;
        qmat_fail(QMAT_OK,
                  "the result was wrong: on %s at m=%d n=%" PRIu64 " k=%d, in token %zu, %s",
                  qmat_type_get(problem->offer->impl.type)->name, KNOWN_M, run->n, KNOWN_K, token,
                  qmat_last_error());
        return false;
    }
    return true;
}

enum qmat_status qmat_run_known_problem(const struct known_problem *problem, bool *right)
{
    struct runs runs = {problem, {{.n = 1}, {.n = KNOWN_N}}};
    /* In parallel, since nearly all of the time goes into compiling kernels. */
    const enum qmat_status status = parallel_for(COUNT(runs.at), COUNT(runs.at), compute, &runs);
    *right = status == QMAT_OK;
    for (struct known_run *run = runs.at; run < runs.at + COUNT(runs.at); run++) {
        *right = *right && is_right(problem, run);
        qmat_list_destroy(run->list);
        qmat_buffer_destroy(run->buffer);
        free(run->result);
    }
    return status;
}
