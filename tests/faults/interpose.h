/* A function that a program exports takes the place of a library's, for every other library. */
#ifndef TESTS_FAULTS_INTERPOSE_H
#define TESTS_FAULTS_INTERPOSE_H

#include <dlfcn.h>
#include <stdatomic.h>

/* The loader allocates before AddressSanitizer has memory for its checks. */
#define UNCHECKED __attribute__((no_sanitize("address", "undefined")))
#define INTERPOSED __attribute__((visibility("default"))) UNCHECKED

/* The function that was replaced. */
#define REAL(function)                                                   \
    __extension__({                                                      \
        static __typeof__(function) *_Atomic real;                       \
        if (!real)                                                       \
            real = (__typeof__(function) *) dlsym(RTLD_NEXT, #function); \
        atomic_load(&real);                                              \
    })

#endif
