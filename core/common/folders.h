/* For the files that the core writes. */
#ifndef QMAT_FOLDERS_H
#define QMAT_FOLDERS_H

#include <string.h>
#include <sys/stat.h>

/* A folder that cannot be made shows when the file is. */
static inline void qmat_make_parents(char *path)
{
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        (void) mkdir(path, 0700);
        *slash = '/';
    }
}

#endif
