#include <qmat_plugin.h>

/* FNV-1a, shifted so that the empty digest is 0. */
uint64_t qmat_digest(uint64_t digest, const void *data, size_t bytes)
{
    const uint64_t basis = 0xcbf29ce484222325;
    digest ^= basis;
    for (size_t i = 0; i < bytes; i++)
        digest = (digest ^ ((const uint8_t *) data)[i]) * 0x100000001b3;
    return digest ^ basis;
}
