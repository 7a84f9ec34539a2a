/* The file of `qmat bench --sweep`: a list of settings on each line. */
#ifndef QMAT_TOOLS_SWEEP_H
#define QMAT_TOOLS_SWEEP_H

#include <qmat.h>

struct sweep {
    char *text;
    const char **lines; /* point into the text; "" for a line of "-" */
    size_t count;
};

/* Tries each line on the device, so that a mistake shows before anything is timed. Complains if it
 * fails. Call sweep_free() either way. */
bool sweep_read(const char *path, qmat_device *device, struct sweep *sweep);

void sweep_free(struct sweep *sweep);

#endif
