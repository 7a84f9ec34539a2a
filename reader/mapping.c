#include "mapping.h"

#include "core/common/status.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static enum qmat_status map_descriptor(int descriptor, struct bytes *contents)
{
    struct stat file;
    if (fstat(descriptor, &file) != 0)
        return FAIL(QMAT_FAILED, "%m");
    if (!S_ISREG(file.st_mode))
        return qmat_fail(QMAT_INVALID, S_ISDIR(file.st_mode) ? "it is a folder, not a file"
                                                             : "it is not a regular file");
    if (file.st_size == 0)
        return qmat_fail(QMAT_INVALID, "the file is empty");
    void *data = mmap(NULL, (size_t) file.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (data == MAP_FAILED)
        return FAIL(QMAT_FAILED, "%m");
    *contents = (struct bytes){data, (size_t) file.st_size};
    return QMAT_OK;
}

enum qmat_status file_map(const char *path, struct bytes *contents)
{
    *contents = (struct bytes){0};
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* a pipe must not hang us */
    if (descriptor < 0)
        return FAIL(QMAT_FAILED, "%m");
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
    for (size_t i = 0; i < COUNT(kinds); i++) {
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
