/* Any bytes are refused with a reason, or give an array no larger than the file could hold. */
#include "tools/files/npy.h"
#include "fuzz.h"

#include <qmat_plugin.h>

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct npy array;
    qmat_fail(QMAT_OK, "%s", "");
    if (npy_parse((struct bytes){data, size}, &array)) {
        assert(*qmat_last_error());
    } else {
        assert(array.values);
        assert(array.dims == 2 || (array.dims == 1 && array.rows == 1));
        assert((double) array.rows * (double) array.columns * sizeof(uint16_t) <= (double) size);
    }
    free(array.values);
    return 0;
}
