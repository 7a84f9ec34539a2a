/* A host's whole use of qmat, from the context to checked results, in steps that can be tried
 * again. */
#ifndef TESTS_FAULTS_SESSION_H
#define TESTS_FAULTS_SESSION_H

#include "sites.h"

#include <qmat.h>

struct target {
    const char *plugin, *settings;
    bool has_layer_ops; /* all those of layer.h */
    /* What the driver holds, or was wrongly given; or NULL. */
    size_t (*loose_objects)(void);
    void (*log)(void *data, enum qmat_log_level level, const char *message); /* or NULL */
};

/* One test point: a session without faults gives the right results. It loads the plugins, and so
 * comes first. */
void session_test_sound(const struct target *target, const char *name);

/* One test point. Every site fails once, and each failure that reaches the host is `expected` and
 * has a message. After running out of memory the step is tried again, and otherwise the session.
 * The results are right, and nothing is left behind. */
void session_test_faults(const struct target *target, enum fault fault, int frames,
                         enum qmat_status expected, const char *name);

#endif
