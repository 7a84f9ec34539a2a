/* Shorthand for passing failures up, for the core and the plugins in this tree. Not installed. */
#ifndef QMAT_STATUS_H
#define QMAT_STATUS_H

#include <qmat_plugin.h>

#include <inttypes.h>
#include <sys/param.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

#define TRY(call)                                \
    do {                                         \
        const enum qmat_status status_ = (call); \
        if (status_ != QMAT_OK)                  \
            return status_;                      \
    } while (0)

#define MESSAGE_BYTES 1024

/* The status is repeated after qmat_fail() for static analysis, which cannot see into it. */
#define FAIL(status, ...) (qmat_fail(status, __VA_ARGS__), status)
#define NO_MEMORY() FAIL(QMAT_NO_MEMORY, "out of host memory")

#define REQUIRE(condition, ...)                     \
    do {                                            \
        if (!(condition))                           \
            return FAIL(QMAT_INVALID, __VA_ARGS__); \
    } while (0)

#endif
