/* Takes in a caller's struct, which may come from an older or a newer header. For the core and the
 * runtimes in this tree. Not installed. */
#ifndef QMAT_IMPORT_H
#define QMAT_IMPORT_H

#include "status.h"

#include <string.h>

/* Far above any struct that we will define, and below most garbage. */
#define MAX_STRUCT_BYTES 4096

/* `last` is the last member of the struct's first release, and must not be moved when it grows.
 * Padding holds garbage, so a new member goes after the old size, and brings no padding of its
 * own. */
#define IMPORT(tag, last, to, from)                   \
    import_struct(#tag, to, sizeof(struct tag), from, \
                  offsetof(struct tag, last) + sizeof(__typeof__(((struct tag *) 0)->last)))

/* A struct from a newer header is taken as long as it uses nothing that we would ignore. */
static inline enum qmat_status import_struct(const char *name, void *to, size_t size,
                                             const void *from, size_t least)
{
    memset(to, 0, size);
    REQUIRE(from, "the %s is NULL", name);
    size_t given;
    memcpy(&given, from, sizeof given);
    REQUIRE(given >= least && given <= MAX_STRUCT_BYTES,
            "struct %s gives its size as %zu; set it to sizeof(struct %s)", name, given, name);
    for (size_t i = size; i < given; i++)
        if (((const uint8_t *) from)[i] != 0)
            return FAIL(QMAT_UNSUPPORTED, "struct %s uses a field that is newer than qmat %s", name,
                        qmat_version());
    memcpy(to, from, MIN(given, size));
    memcpy(to, &size, sizeof size);
    return QMAT_OK;
}

#endif
