/* Takes paths and the user's names out of text that is to be sent to others. */
#ifndef QMAT_TOOLS_REDACT_H
#define QMAT_TOOLS_REDACT_H

/* One line, escaped as all output is, with <path> and <name> in their places. The names are those
 * of the account and of the machine. The caller frees the result. */
char *redact(const char *line);

#endif
