// The installed headers are C++ too, and their functions link from it.
#include <qmat.h>
#include <qmat_gguf.h>
#include <qmat_plugin.h>
#ifdef HAVE_VULKAN
#include <qmat_vulkan.h>
#endif

#include <cstdio>
#include <cstring>

static_assert(sizeof(qmat_type) == 4 && sizeof(qmat_status) == 4, "enums are as large as in C");

int main()
{
    const qmat_type_info *type = qmat_type_get(QMAT_TYPE_Q4_K);
    bool host = type && type->size == sizeof(*type) && std::strcmp(type->name, "q4_K") == 0;
    const qmat_format *format = qmat_format_get(QMAT_TYPE_Q4_K);
    bool plugin = format && format->size == sizeof(*format) && format->info == type;

    std::printf("1..3\n%s 1 - qmat.h from C++\n%s 2 - qmat_plugin.h from C++\n",
                host ? "ok" : "not ok", plugin ? "ok" : "not ok");
    qmat_gguf *file = nullptr;
    bool reader = qmat_gguf_open_memory("text", 4, &file) == QMAT_INVALID;
    std::printf("%s 3 - qmat_gguf.h from C++\n", reader ? "ok" : "not ok");
    return 0;
}
