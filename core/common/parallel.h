/* Runs a few calls side by side, and passes up their first failure with its message, which
 * otherwise stays on its thread. For the core and the plugins in this tree. Not installed. */
#ifndef QMAT_ERRANDS_H
#define QMAT_ERRANDS_H

#include "status.h"

#include <pthread.h>
#include <stdio.h>

/* The caller sets `run` and `data`, and zeroes the rest. */
struct errand {
    enum qmat_status (*run)(void *data);
    void *data;
    pthread_t thread;
    bool started;
    enum qmat_status status;
    char message[MESSAGE_BYTES];
};

static inline void *run_errand(void *argument)
{
    struct errand *errand = argument;
    errand->status = errand->run(errand->data);
    (void) snprintf(errand->message, sizeof errand->message, "%s", qmat_last_error());
    return NULL;
}

/* The calling thread takes the first, and any that got no thread. */
static inline enum qmat_status run_errands(struct errand *errands, size_t count)
{
    for (size_t i = 1; i < count; i++)
        errands[i].started = pthread_create(&errands[i].thread, NULL, run_errand, &errands[i]) == 0;
    for (size_t i = 0; i < count; i++) {
        if (errands[i].started)
            pthread_join(errands[i].thread, NULL);
        else
            run_errand(&errands[i]);
    }
    for (size_t i = 0; i < count; i++)
        if (errands[i].status != QMAT_OK)
            return FAIL(errands[i].status, "%s", errands[i].message);
    return QMAT_OK;
}

#endif
