/* The conformance suite. A case is a row in the table of one subject. It runs once for each type in
 * its scope, as one TAP test, and covers every precision within that. */
#ifndef QMAT_TOOLS_CHECK_H
#define QMAT_TOOLS_CHECK_H

#include "test_case.h"
#include "test_devices.h"

/* Every kernel variant is a pipeline to compile, so what does not depend on the format runs on few
 * types. --thorough widens the first four to every type, and the last to every float type. */
enum scope {
    EVERY_TYPE,
    EACH_FAMILY,   /* the floats, and a type or two of each family */
    TWO_TYPES,     /* f16 and q8_0 */
    SIMPLE_BLOCKS, /* q4_0 and q8_0 */
    FLOAT_TYPES,
    ONE_FLOAT, /* f16 */
};

/* The state of one test. */
struct check {
    struct rig *rig;
    qmat_device *device;
    enum qmat_type type;
    struct list precisions;
    const uint64_t *batch_sizes; /* for a trial that names none; ends with 0 */
    uint64_t seed;               /* of the latest round, or 0 */
    char *plugins;               /* those that served, separated by commas */
    char **faults;
    size_t fault_count;
    bool device_lost;
};

struct check_case {
    const char *name;
    enum scope scope;
    bool exact_only;
    bool huge; /* a repeated trial for real GPUs; elsewhere it runs only if it is named in full */
    const struct mask *mask; /* the case runs under this, on the devices that have it */
    /* For a random case, in place of a trial. It runs for each seed until one fails. */
    void (*round)(struct check *check, uint64_t seed);
    /* NULL: trial_check(). */
    void (*run)(struct check *check, const struct trial *trial);
    struct trial trial;
};

/* Each ends with a row that has no name. */
extern const struct check_case packing_cases[], value_cases[], shape_cases[], expert_cases[],
    list_cases[], transfer_cases[], property_cases[], limit_cases[], huge_cases[];

/* Parts of one subject that others use too. */
void packing_round_trip(struct check *check, const struct trial *trial);
void ids_some_out_of_range(int32_t *ids, uint64_t used, uint64_t token, uint64_t experts);

/* Fails the test. */
void check_fault(struct check *check, const char *format, ...) QMAT_PRINTF(2);

/* Fails the test, with the library's message, unless `status` is QMAT_OK. */
bool check_ok(struct check *check, enum qmat_status status);

/* Submits the list and waits for it. */
bool check_run(struct check *check, qmat_list *list);

/* Notes the plugin that would serve `op`, for a test that uploads no weights. */
void check_note_server(struct check *check, enum qmat_op_kind op);

/* matrices_upload() that notes the plugin. NULL after a fault. */
qmat_weights *check_upload(struct check *check, const struct matrices *w, enum qmat_op_kind op,
                           enum qmat_precision strictest);

#endif
