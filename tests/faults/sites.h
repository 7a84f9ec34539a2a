/* Which calls fail. A site is a call with the stack that led to it. Each site fails the first time
 * that it is reached, so work that is tried until it succeeds has met a fault at every one. */
#ifndef TESTS_FAULTS_SITES_H
#define TESTS_FAULTS_SITES_H

#include <stdbool.h>
#include <stddef.h>

#define WHOLE_STACK 32

enum fault {
    NO_FAULT,
    HOST_MEMORY,   /* in the C library, for calls from qmat's own libraries */
    DRIVER_MEMORY, /* these three in the driver */
    DRIVER_ERROR,
    DEVICE_LOSS,
};

/* Forgets all sites. From now on they are told apart by `frames` of the stack. */
void sites_arm(enum fault fault, int frames);

/* After sites_arm(): only one site fails, counted from 0 in the order in which they are reached.
 * The others still count in sites_failed(). */
void sites_choose(size_t index);

/* Whether this call is to fail with that fault. Any thread. */
bool site_fails(enum fault fault, const char *function);

/* Since sites_arm(). */
size_t sites_failed(void);
const char *sites_latest_function(void);

#endif
