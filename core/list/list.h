/* Lists of recorded ops. */
#ifndef QMAT_LIST_H
#define QMAT_LIST_H

#include "core/weights/weights.h"

enum list_state {
    LIST_RECORDING,
    LIST_RUNNING,
    LIST_DONE,
    LIST_BROKEN,
};

/* A router that chooses by its f32 logits alone. */
struct running_router {
    bool exists;
    struct qmat_operand logits, ids;
};

struct qmat_list {
    qmat_device *device;
    void *handle;
    enum list_state state;
    /* Since the last barrier. When it is full, a barrier costs less than a longer search. */
    struct access pending[192];
    size_t pending_count;
    struct running_router router; /* the latest of those ops */
    double work;                  /* in the submission being recorded: see slices.c */
    struct temporary *temporaries;
    const qmat_weights **unwritten; /* those that lacked rows when they were recorded */
    size_t unwritten_count;
    size_t timestamps;
    const struct offer *latest_product; /* or NULL */
};

/* A validated op, and the implementation that was selected for it. */
struct selected_op {
    const struct qmat_op *op;    /* of packed weights, w has only its type and shape */
    const qmat_weights *weights; /* or NULL, if w is plain */
    const struct offer *offer;
};

#pragma GCC visibility push(hidden)

/* list.c */
enum qmat_status qmat_list_check_open(const qmat_list *list);
enum qmat_status qmat_list_record(qmat_list *list, const struct selected_op *selected,
                                  const struct access *accesses, size_t count);
/* `work` is in multiply-adds. */
enum qmat_status qmat_list_record_node(qmat_list *list, const struct node_offer *offer,
                                       const struct qmat_node_op *op, double work,
                                       const struct access *accesses, size_t count);
/* The weights are one piece, and not empty. */
enum qmat_status qmat_list_record_pack(qmat_list *list, const qmat_weights *weights,
                                       const qmat_buffer *from, uint64_t offset);
/* Orders an op after those that it depends on. What records it then goes through the second. */
void qmat_list_order(qmat_list *list, const struct access *accesses, size_t count);
enum qmat_status qmat_list_after_recording(qmat_list *list, enum qmat_status status);
/* In place of qmat_list_order(), for an op that records a barrier of its own, and makes only its
 * first `early` accesses before that. Returns false, and does nothing, if those have to wait. */
bool qmat_list_join(qmat_list *list, const struct access *accesses, size_t count, size_t early);
/* For the weights of an op that has been recorded, or NULL. */
enum qmat_status qmat_list_note_weights(qmat_list *list, const qmat_weights *weights);
/* A buffer for values between ops, which the list keeps until it is reset. Ops that name the same
 * `slot` may get the same buffer. */
enum qmat_status qmat_list_temporary(qmat_list *list, size_t slot, uint64_t bytes,
                                     qmat_buffer **buffer);

/* slices.c */

/* Counts work that is about to be recorded, and starts a new segment if the present one is full. */
enum qmat_status qmat_add_work(qmat_list *list, double work);
/* How many of `tokens` to record as one op, so that it fits in a segment. */
uint64_t qmat_tokens_in_slice(const qmat_device *device, uint64_t tokens, double work_per_token);
/* What to return for one part of an op. A refusal promises an unchanged list, so it becomes a
 * failure once an earlier part has been recorded. */
enum qmat_status qmat_part_status(enum qmat_status status, bool has_recorded);
/* The work of one token in a product with that many weights, and of `tokens` together. */
double qmat_token_work(double weights, enum qmat_precision precision);
double qmat_batch_work(double token_work, uint64_t tokens);
/* Fills in where one piece of the weights lies. `w` has their type and shape. */
void qmat_locate_piece(struct qmat_operand *w, const qmat_weights *weights, size_t piece);
uint64_t qmat_tokens_in_op_slice(const qmat_device *device, const struct qmat_op *op);
/* Keeps up to `count` indices of one dimension, from `first` on. */
void qmat_narrow(struct qmat_operand *tensor, size_t dim, uint64_t first, uint64_t count);
/* Whether a partial implementation takes every part. If not, qmat_last_error() says why. */
bool qmat_accepts_slices(const qmat_device *device, const struct selected_op *selected);
enum qmat_status qmat_record_slices(qmat_list *list, const struct selected_op *selected);

#pragma GCC visibility pop

#endif
