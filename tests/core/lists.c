/* The rules of lists: their states, their order, and waiting. The fake "gated" runs on the cpu
 * plugin's queue, and holds its ops for as long as the test likes. */
#include "tests/fakes/fakes.h"
#include "tests/support/fixture.h"

enum {
    SLOTS = 400,
};

static qmat_buffer *slots; /* of one float each */
static qmat_weights *two;
static qmat_list *list, *second_list;
static sem_t gate;

static void put(uint64_t slot, float value)
{
    MUST(qmat_buffer_write(slots, slot * sizeof value, &value, sizeof value));
}

static float get(uint64_t slot)
{
    float value = 0;
    MUST(qmat_buffer_read(slots, slot * sizeof value, &value, sizeof value));
    return value;
}

static enum qmat_status record_doubling(qmat_list *into, uint64_t to, uint64_t from)
{
    return qmat_list_mul_mat(into, QMAT_PARAMS(qmat_mul_mat, .weights = two,
                                               .x = TENSOR(slots, from * sizeof(float), F32, 1),
                                               .y = TENSOR(slots, to * sizeof(float), F32, 1)));
}

static enum qmat_status record_copy(uint64_t to, uint64_t from)
{
    return qmat_list_copy(list, slots, to * sizeof(float), slots, from * sizeof(float),
                          sizeof(float));
}

static void test_states(void)
{
    uint64_t ns = 0;
    tap_ok(!qmat_list_wait(list, 0), "a list that never ran needs no waiting");
    tap_fails(qmat_list_elapsed(list, &ns), QMAT_INVALID, "not been submitted",
              "nor has it a time");
    tap_ok(!qmat_list_submit(list) && !qmat_list_wait(list, QMAT_FOREVER), "an empty list runs");
    tap_fails(record_doubling(list, 1, 0), QMAT_INVALID, "reset", "a submitted list takes no op");
    tap_fails(record_copy(1, 0), QMAT_INVALID, "reset", "nor a copy");

    MUST(qmat_list_reset(list));
    MUST(record_doubling(list, 1, 0));
    MUST(record_copy(0, 1));
    put(0, 3);
    for (int run = 0; run < 5; run++)
        MUST(qmat_list_submit(list));
    MUST(qmat_list_elapsed(list, &ns));
    tap_ok(get(0) == 96, "five submissions in a row each run, on the data of the one before");
    tap_ok(ns > 0, "a run has a time");

    MUST(qmat_list_reset(list));
    MUST(qmat_list_submit(list));
    MUST(qmat_list_wait(list, QMAT_FOREVER));
    tap_ok(get(0) == 96, "a reset empties the list");
}

static size_t barriers_after_1_from_0(bool copy, uint64_t to, uint64_t from)
{
    MUST(qmat_list_reset(list));
    MUST(record_doubling(list, 1, 0));
    fake_state.barriers = 0;
    MUST(copy ? record_copy(to, from) : record_doubling(list, to, from));
    return fake_state.barriers;
}

static void test_dependencies(void)
{
    for (int copy = 0; copy <= 1; copy++) {
        const char *kind = copy ? "a copy" : "an op";
        tap_ok(barriers_after_1_from_0(copy, 2, 1) == 1, "%s waits to read what is written", kind);
        tap_ok(barriers_after_1_from_0(copy, 0, 2) == 1, "%s waits to write what is read", kind);
        tap_ok(barriers_after_1_from_0(copy, 1, 2) == 1, "%s waits to write what is written", kind);
        tap_ok(barriers_after_1_from_0(copy, 2, 0) == 0, "%s may share an input", kind);
        tap_ok(barriers_after_1_from_0(copy, 2, 3) == 0, "%s may use adjacent memory", kind);
    }

    barriers_after_1_from_0(false, 2, 0);
    for (uint64_t slot = 3; slot < SLOTS; slot++)
        MUST(record_doubling(list, slot, 0));
    MUST(record_doubling(list, 2, 1));
    tap_ok(fake_state.barriers > 0, "a dependency holds across hundreds of other ops");
}

static void submit_held_doubling(void)
{
    put(0, 5);
    put(1, 0);
    MUST(qmat_list_reset(list));
    fake_state.gate = &gate;
    MUST(record_doubling(list, 1, 0));
    fake_state.gate = NULL;
    MUST(qmat_list_submit(list));
}

static void test_waiting(void)
{
    submit_held_doubling();
    tap_fails(qmat_list_wait(list, 0), QMAT_TIMEOUT, "running", "submitting does not wait");
    double start = seconds_now();
    tap_fails(qmat_list_wait(list, 20000000), QMAT_TIMEOUT, "running", "a wait times out");
    tap_ok(seconds_now() - start >= 0.02, "and not before its time");

    MUST(record_doubling(second_list, 2, 1));
    MUST(qmat_list_submit(second_list));
    tap_fails(qmat_list_wait(second_list, 20000000), QMAT_TIMEOUT, "running",
              "a list waits behind the one that was submitted before it");
    sem_post(&gate);
    tap_ok(!qmat_list_wait(second_list, QMAT_FOREVER - 1), "a huge timeout does not wrap round");
    tap_ok(!qmat_list_wait(list, 0) && get(2) == 20,
           "after timeouts, both lists have run in order");
}

static void test_timestamps(void)
{
    uint64_t ns[2] = {0}, whole = 0;
    MUST(qmat_list_reset(list));
    MUST(record_doubling(list, 1, 0));
    MUST(qmat_list_timestamp(list));
    MUST(record_doubling(list, 2, 1));
    MUST(qmat_list_timestamp(list));
    tap_fails(qmat_list_get_timestamps(list, ns, 2), QMAT_INVALID, "not been submitted",
              "timestamps need a run");
    MUST(qmat_list_submit(list));
    MUST(qmat_list_get_timestamps(list, ns, 2));
    MUST(qmat_list_elapsed(list, &whole));
    tap_ok(ns[0] <= ns[1] && ns[1] > 0 && ns[1] <= whole,
           "they are in order, within the list's time");
    MUST(qmat_list_reset(list));
    MUST(qmat_list_submit(list));
    tap_fails(qmat_list_get_timestamps(list, ns, 1), QMAT_INVALID, "has 0 timestamps",
              "a reset drops them");
    MUST(qmat_list_reset(list));
}

static void test_ending_a_running_list(void)
{
    submit_held_doubling();
    sem_post(&gate);
    MUST(qmat_list_reset(list));
    tap_ok(get(1) == 10, "a reset waits for the run");

    submit_held_doubling();
    sem_post(&gate);
    qmat_list_destroy(list);
    tap_ok(get(1) == 10, "so does destroying the list");
}

int main(void)
{
    struct fixture *fixture = fixture_open(fixture_create(FAKES("gated"), NULL), "gated", NULL);
    sem_init(&gate, 0, 0);
    slots = new_buffer(fixture->device, NULL, SLOTS * sizeof(float));
    MUST(qmat_weights_create(
        fixture->device,
        QMAT_PARAMS(qmat_weights_params, .dims = 1, .shape = {1}, .blocks = &(float){2}), &two));
    MUST(qmat_list_create(fixture->device, &list));
    MUST(qmat_list_create(fixture->device, &second_list));

    test_states();
    test_timestamps();
    test_dependencies();
    test_waiting();
    test_ending_a_running_list();

    qmat_list_destroy(second_list);
    qmat_weights_destroy(two);
    qmat_buffer_destroy(slots);
    fixture_free(fixture);
    return tap_done();
}
