#ifndef CPU_MUL_MAT_H
#define CPU_MUL_MAT_H

#include <qmat_plugin.h>

/* A qmat_impl.record for mul_mat and mul_mat_id, on rows of GGUF bytes of any type. */
enum qmat_status cpu_record_mul_mat(const struct qmat_impl *impl, void *list,
                                    const struct qmat_op *op);

#endif
