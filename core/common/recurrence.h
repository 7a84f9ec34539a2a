/* The sources of ssm_scan and gated_delta_net, under names that fit both. Not installed. */
#ifndef QMAT_RECURRENCE_H
#define QMAT_RECURRENCE_H

enum recurrence_source {
    STATE_VALUES,  /* x, or v */
    STATE_KEYS,    /* B, or k */
    STATE_QUERIES, /* C, or q */
    STATE_STEPS,   /* dt, or beta */
    STATE_DECAYS,  /* A, or g */
    STATE_SLOTS,   /* the states before the first token */
    STATE_IDS,
};

#endif
