/* The host runs out of memory or threads. Arguments: a plugin other than cpu, and its settings. */
#include "session.h"
#include "tests/support/tap.h"

int main(int argc, char **argv)
{
    const struct target target = {.plugin = argc > 1 ? argv[1] : "cpu",
                                  .settings = argc > 2 ? argv[2] : "",
                                  .has_layer_ops = argc == 1};
    session_test_sound(&target, "a session without faults");
    session_test_faults(&target, HOST_MEMORY, WHOLE_STACK, QMAT_NO_MEMORY, "host memory runs out");
    return tap_done();
}
