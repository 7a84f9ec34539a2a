/* For the core, the plugins and the tools of this tree. Not installed. */
#ifndef QMAT_FAMILIES_H
#define QMAT_FAMILIES_H

#include <qmat_plugin.h>

/* Each weight is a float of its own, with no blocks and no scales. FP8 is a family apart because
 * older plugins take any QMAT_FAMILY_FLOAT for one of 16 or 32 bits. */
static inline bool stores_floats(const struct qmat_format *format)
{
    return format->family == QMAT_FAMILY_FLOAT || format->family == QMAT_FAMILY_FP8;
}

#endif
