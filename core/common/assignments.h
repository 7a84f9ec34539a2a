/* Reads a list of settings: "name=number", separated by commas or blanks. */
#ifndef QMAT_ASSIGNMENTS_H
#define QMAT_ASSIGNMENTS_H

#include "names.h"

#include <errno.h>
#include <stdint.h>
#include <stdlib.h>

#define SEPARATORS "," BLANKS

struct assignment {
    const char *name;
    size_t length; /* of the name */
    int64_t value;
    bool well_formed, overflows;
};

/* Takes the next one off the front of `text`, which may be NULL. False at the end. */
static inline bool next_assignment(const char **text, struct assignment *next)
{
    if (!*text)
        return false;
    const char *start = *text + strspn(*text, SEPARATORS);
    if (!*start)
        return false;
    *next = (struct assignment){.name = start, .length = strcspn(start, "=" SEPARATORS)};
    *text = skip_blanks(start + next->length);
    if (**text != '=')
        return true;
    const char *digits = skip_blanks(*text + 1);
    *text = digits + strcspn(digits, SEPARATORS);
    char *end;
    errno = 0;
    next->value = strtoll(digits, &end, 10);
    next->overflows = errno == ERANGE;
    next->well_formed = next->length && end > digits && end == *text;
    return true;
}

static inline bool assignment_is_for(const struct assignment *assignment, const char *name)
{
    return name_starts_with(name, assignment->name, assignment->length) &&
           !name[assignment->length];
}

/* The last assignment counts. `value` is left alone if there is none. */
static inline bool find_assignment(const char *settings, const char *name, int64_t *value)
{
    bool found = false;
    struct assignment next;
    while (next_assignment(&settings, &next)) {
        if (assignment_is_for(&next, name)) {
            *value = next.value;
            found = true;
        }
    }
    return found;
}

#endif
