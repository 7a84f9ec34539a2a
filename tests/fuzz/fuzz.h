/* What the libFuzzer targets share. tests/fuzz/run.sh builds and runs them. */
#ifndef QMAT_TESTS_FUZZ_H
#define QMAT_TESTS_FUZZ_H

#include <stddef.h>
#include <stdint.h>

/* A broken promise ends the run as a crash does, so that libFuzzer keeps the input. */
#undef NDEBUG
#include <assert.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#endif
