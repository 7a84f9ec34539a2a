#include "fakes.h"

#include <dlfcn.h>
#include <string.h>

const struct qmat_plugin *qmat_plugin_entry(uint32_t core_abi)
{
    (void) core_abi;
    static const char in_this_file;
    Dl_info self;
    dladdr(&in_this_file, &self);
    return fake_plugin(basename(self.dli_fname));
}
