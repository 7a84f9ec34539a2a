/* Opening a file, and joining the parts of a split model. */
#include "reader.h"

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* How llama.cpp ends the name of each part. */
#define PART_SUFFIX "-%05" PRIu64 "-of-%05" PRIu64 ".gguf"
#define PART_PATTERN "*-[0-9][0-9][0-9][0-9][0-9]-of-%05" PRIu64 ".gguf"
#define PART_SUFFIX_LENGTH (sizeof "-00001-of-00002.gguf" - 1)

/* The end of a path, so that a message has room for the cause. */
static const char *shown(const char *path)
{
    const size_t length = strlen(path);
    return path + length - MIN(length, MESSAGE_BYTES / 3);
}

static enum qmat_status at_path(const char *path, enum qmat_status status)
{
    return status == QMAT_OK ? status : FAIL(status, "%s: %s", shown(path), qmat_last_error());
}

static enum qmat_status make_room(qmat_gguf *file, size_t parts)
{
    file->parts = calloc(parts, sizeof *file->parts);
    return file->parts ? QMAT_OK : NO_MEMORY();
}

static enum qmat_status read_last_part(qmat_gguf *file, struct header *header)
{
    const struct bytes contents = file->parts[file->part_count - 1].contents;
    TRY(header_check(contents, header));
    if (file->part_count == 1)
        TRY(header_read_keys(contents, header, file));
    return header_add_tensors(contents, header, file);
}

/* Takes ownership of `path`, which may be NULL for want of memory. */
static enum qmat_status add_part(qmat_gguf *file, char *path, struct header *header)
{
    if (!path)
        return NO_MEMORY();
    struct part *part = &file->parts[file->part_count++];
    part->path = path;
    TRY(file_map(path, &part->contents));
    return read_last_part(file, header);
}

static enum qmat_status check_split(const char *path, uint64_t parts)
{
    REQUIRE(parts <= QMAT_GGUF_MAX_PARTS, "%" PRIu64 " parts is over the limit of %d", parts,
            QMAT_GGUF_MAX_PARTS);
    char pattern[64];
    (void) snprintf(pattern, sizeof pattern, PART_PATTERN, parts);
    REQUIRE(fnmatch(pattern, path, 0) == 0,
            "the model has %" PRIu64 " parts, which must keep names like NAME" PART_SUFFIX, parts,
            (uint64_t) 1, parts);
    return QMAT_OK;
}

static enum qmat_status add_parts(qmat_gguf *file, const char *path, uint64_t parts)
{
    TRY(at_path(path, check_split(path, parts)));
    TRY(make_room(file, parts));
    const int stem = (int) (strlen(path) - PART_SUFFIX_LENGTH);
    uint64_t expected = 0;
    for (uint64_t part = 1; part <= parts; part++) {
        char *name;
        if (asprintf(&name, "%.*s" PART_SUFFIX, stem, path, part, parts) < 0)
            return NO_MEMORY();
        struct header header;
        const enum qmat_status status = add_part(file, name, &header);
        if (status != QMAT_OK)
            return FAIL(status, "%s (part %" PRIu64 " of %" PRIu64 "): %s", shown(name), part,
                        parts, qmat_last_error());
        expected = MAX(expected, header.tensors_in_all_parts);
    }
    REQUIRE(!expected || expected == file->tensor_count,
            "%s: the parts hold %zu tensors and should hold %" PRIu64 "; are they of one model?",
            shown(path), file->tensor_count, expected);
    return QMAT_OK;
}

static void empty(qmat_gguf *file)
{
    for (size_t i = 0; i < file->part_count; i++) {
        if (file->parts[i].path)
            file_unmap(file->parts[i].contents);
        free(file->parts[i].path);
    }
    for (size_t i = 0; i < file->key_count; i++)
        free(file->keys[i].name);
    for (size_t i = 0; i < file->tensor_count; i++)
        free((char *) file->tensors[i].name);
    free(file->parts);
    free(file->keys);
    free(file->tensors);
    free((void *) file->by_name);
    *file = (qmat_gguf){0};
}

static enum qmat_status read_path(qmat_gguf *file, const char *path)
{
    REQUIRE(path, "the path is NULL");
    TRY(make_room(file, 1));
    struct header header;
    TRY(at_path(path, add_part(file, strdup(path), &header)));
    if (header.parts > 1) {
        empty(file);
        TRY(add_parts(file, path, header.parts));
    }
    return at_path(path, index_names(file));
}

static enum qmat_status read_memory(qmat_gguf *file, struct bytes contents)
{
    REQUIRE(contents.data, "the data is NULL");
    TRY(make_room(file, 1));
    file->parts[file->part_count++].contents = contents;
    struct header header;
    TRY(read_last_part(file, &header));
    REQUIRE(header.parts <= 1, "the model has %" PRIu64 " parts, and so must be opened by its path",
            header.parts);
    return index_names(file);
}

static enum qmat_status create(qmat_gguf **file)
{
    REQUIRE(file, "the place for the file is NULL");
    *file = calloc(1, sizeof **file);
    return *file ? QMAT_OK : NO_MEMORY();
}

static enum qmat_status keep_if_read(qmat_gguf **file, enum qmat_status status)
{
    if (status != QMAT_OK) {
        qmat_gguf_close(*file);
        *file = NULL;
    }
    return status;
}

enum qmat_status qmat_gguf_open(const char *path, qmat_gguf **file)
{
    TRY(create(file));
    return keep_if_read(file, read_path(*file, path));
}

enum qmat_status qmat_gguf_open_memory(const void *data, size_t bytes, qmat_gguf **file)
{
    TRY(create(file));
    return keep_if_read(file, read_memory(*file, (struct bytes){data, bytes}));
}

void qmat_gguf_close(qmat_gguf *file)
{
    if (file)
        empty(file);
    free(file);
}

const char *qmat_gguf_path_at(const qmat_gguf *file, size_t index)
{
    return file && index < file->part_count ? file->parts[index].path : NULL;
}

const struct qmat_gguf_tensor *qmat_gguf_tensor_at(const qmat_gguf *file, size_t index)
{
    return file && index < file->tensor_count ? &file->tensors[index] : NULL;
}
