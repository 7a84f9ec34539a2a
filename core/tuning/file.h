/* Tuning files on disk: one for each device and driver. */
#ifndef QMAT_TUNING_FILE_H
#define QMAT_TUNING_FILE_H

#include "text.h"

#pragma GCC visibility push(hidden)

/* For the caller to free(); NULL without memory. */
char *qmat_tuning_path(const char *folder, const struct qmat_device_info *device);

/* A missing file is read as one without entries. A failure says what is wrong with the file, or
 * that there is only one for another driver. Free `parsed` in any case. */
enum qmat_status qmat_tuning_read(const char *path, const struct qmat_device_info *device,
                                  struct tuning_text *parsed);

/* Amends the file as it is on disk now, unless `tuned` is NULL, and gives the new text. Likewise.
 */
enum qmat_status qmat_tuning_save(const qmat_device *device, const char *path,
                                  const struct qmat_tuning_entry *tuned,
                                  struct tuning_text *parsed);

#pragma GCC visibility pop

#endif
