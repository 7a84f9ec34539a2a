#include "file.h"

#include "tools/harness/util.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static enum qmat_status fail_with_errno(void)
{
    return qmat_fail(QMAT_FAILED, "%s", strerror(errno));
}

static enum qmat_status write_parts(int descriptor, const struct bytes *parts, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        for (size_t done = 0; done < parts[i].size;) {
            ssize_t written = write(descriptor, parts[i].data + done, parts[i].size - done);
            if (written < 0)
                return fail_with_errno();
            done += (size_t) written;
        }
    }
    return QMAT_OK;
}

static enum qmat_status write_in_place(const char *path, const struct bytes *parts, size_t count)
{
    int descriptor = open(path, O_WRONLY | O_CLOEXEC);
    if (descriptor < 0)
        return fail_with_errno();
    enum qmat_status status = write_parts(descriptor, parts, count);
    close(descriptor);
    return status;
}

static enum qmat_status write_and_rename(char *temporary, const char *path, mode_t mode,
                                         const struct bytes *parts, size_t count)
{
    int descriptor = mkostemp(temporary, O_CLOEXEC);
    if (descriptor < 0)
        return fail_with_errno();
    fchmod(descriptor, mode); /* some file systems have no modes, and that is no failure */
    enum qmat_status status = write_parts(descriptor, parts, count);
    if (!status && (fsync(descriptor) != 0 || rename(temporary, path) != 0))
        status = fail_with_errno();
    if (status)
        unlink(temporary);
    close(descriptor);
    return status;
}

static mode_t mode_for_new_file(void)
{
    mode_t mask = umask(0);
    umask(mask);
    return 0666 & ~mask;
}

enum qmat_status file_replace(const char *path, const struct bytes *parts, size_t count)
{
    struct stat old;
    bool exists = stat(path, &old) == 0;
    if (exists && !S_ISREG(old.st_mode))
        return write_in_place(path, parts, count);

    char *resolved = realpath(path, NULL); /* so that a symbolic link stays one */
    const char *target = resolved ? resolved : path;
    char *folder = must_format("%s", target);
    char *temporary = must_format("%s/.qmat-XXXXXX", dirname(folder));

    /* An interrupt waits until the temporary file is gone, one way or the other. */
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    enum qmat_status status = write_and_rename(
        temporary, target, exists ? old.st_mode & 0777 : mode_for_new_file(), parts, count);
    pthread_sigmask(SIG_SETMASK, &before, NULL);

    free(temporary);
    free(folder);
    free(resolved);
    return status;
}

bool file_is_same(const char *a, const char *b)
{
    struct stat left;
    struct stat right;
    return stat(a, &left) == 0 && stat(b, &right) == 0 && left.st_dev == right.st_dev &&
           left.st_ino == right.st_ino;
}
