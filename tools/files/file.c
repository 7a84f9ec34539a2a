#include "file.h"

#include "tools/harness/util.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static enum qmat_status fail_with_errno(void)
{
    return qmat_fail(QMAT_FAILED, "%s", strerror(errno));
}

static enum qmat_status map_descriptor(int descriptor, struct bytes *contents)
{
    struct stat file;
    if (fstat(descriptor, &file) != 0)
        return fail_with_errno();
    if (!S_ISREG(file.st_mode))
        return qmat_fail(QMAT_INVALID, S_ISDIR(file.st_mode) ? "it is a folder, not a file"
                                                             : "it is not a regular file");
    if (file.st_size == 0)
        return qmat_fail(QMAT_INVALID, "the file is empty");
    void *data = mmap(NULL, (size_t) file.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (data == MAP_FAILED)
        return fail_with_errno();
    *contents = (struct bytes){data, (size_t) file.st_size};
    return QMAT_OK;
}

enum qmat_status file_map(const char *path, struct bytes *contents)
{
    *contents = (struct bytes){0};
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* a pipe must not hang us */
    if (descriptor < 0)
        return fail_with_errno();
    enum qmat_status status = map_descriptor(descriptor, contents);
    close(descriptor);
    return status;
}

void file_unmap(struct bytes contents)
{
    if (contents.data)
        munmap((void *) contents.data, contents.size);
}

bool bytes_start_with(struct bytes bytes, const char *prefix)
{
    return bytes.size >= strlen(prefix) && memcmp(bytes.data, prefix, strlen(prefix)) == 0;
}

static const char *recognise(struct bytes contents)
{
    static const char web_page[] = "a web page; download the file itself, not the page about it";
    static const char old_model[] = "a model in a format older than GGUF; convert it again";
    static const struct {
        const char *start, *what;
    } kinds[] = {
        {"version https://git-lfs", "a Git LFS pointer; fetch the real file with 'git lfs pull'"},
        {"GGUF", "a GGUF file"},
        {"\x93NUMPY", "a .npy file"},
        {"PK\3\4", "a zip archive, such as a .npz file or a PyTorch checkpoint"},
        {"<!", web_page},
        {"<html", web_page},
        {"lmgg", old_model},
        {"fmgg", old_model},
        {"tjgg", old_model},
    };
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        if (bytes_start_with(contents, kinds[i].start))
            return kinds[i].what;
    }
    /* The length of its header in 8 bytes, then JSON. */
    if (contents.size > 8 && memcmp(contents.data + 4, "\0\0\0\0{", 5) == 0)
        return "a safetensors file; llama.cpp's convert_hf_to_gguf.py makes GGUF from those";
    return NULL;
}

enum qmat_status file_refuse(struct bytes contents, const char *wanted)
{
    const char *what = recognise(contents);
    return qmat_fail(QMAT_INVALID, "not a %s file%s%s", wanted, what ? " but " : "",
                     what ? what : "");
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
