/* What record.c tells a described driver. */
#ifndef TESTS_DESCRIBED_RECORD_H
#define TESTS_DESCRIBED_RECORD_H

/* The name of the kernel that this thread is compiling. Other programs leave it undefined. */
__attribute__((visibility("default"), weak)) const char *described_kernel(void);

#endif
