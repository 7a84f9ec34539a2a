/* Shell patterns with alternatives, @(a|b). Only glibc's fnmatch() has those. */
#include "adapter.h"

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Tries each alternative of the last group, which has no other inside it. */
bool pattern_matches(const char *pattern, const char *name) /* NOLINT(misc-no-recursion) */
{
    const char *group = NULL;
    for (const char *at = pattern; (at = strstr(at, "@(")); at++)
        group = at;
    const char *end = group ? strchr(group, ')') : NULL;
    if (!end)
        return fnmatch(pattern, name, 0) == 0;

    bool matches = false;
    for (const char *choice = group + 2; choice <= end && !matches;) {
        const int length = (int) strcspn(choice, "|)");
        char *expanded;
        if (asprintf(&expanded, "%.*s%.*s%s", (int) (group - pattern), pattern, length, choice,
                     end + 1) < 0)
            return false;
        matches = pattern_matches(expanded, name);
        free(expanded);
        choice += length + 1;
    }
    return matches;
}
