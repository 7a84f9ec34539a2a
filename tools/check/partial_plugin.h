/* A plugin that the user named, and that leaves some work to others. Only its own is checked. */
#ifndef QMAT_TOOLS_PARTIAL_PLUGIN_H
#define QMAT_TOOLS_PARTIAL_PLUGIN_H

#include "plan.h"

/* If there is such a plugin, sets `plan->partial_plugin` and drops the tests that cannot reach it.
 */
void plan_fit_partial_plugin(struct plan *plan, const struct test_devices *devices);

#endif
