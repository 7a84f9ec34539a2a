/* What the described driver's queue has been given, as text with a line for each command:
 *
 *     barrier compute: shader-write -> transfer: transfer-read transfer-write
 *     mat_vec                 a dispatch, by the first word of its kernel's name
 *     to_floats in scratch A  scratch addresses get letters in the order of their first use
 *     mat_vec awaits 128      on a counter, for that many workgroups
 *     copy                    or a fill
 *     submit                  the end of a submission
 */
#ifndef QMAT_DESCRIBED_TRACE_H
#define QMAT_DESCRIBED_TRACE_H

#include <qmat.h>

/* For qmat_context_params.log. The names of kernels come from the log. */
void trace_log(void *data, enum qmat_log_level level, const char *message);

void trace_clear(void);

/* A test point that passes if the trace is `expected`. It clears the trace. */
void trace_expect(const char *name, const char *expected);

#endif
