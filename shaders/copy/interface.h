/* What the shaders of this folder and their launcher agree on: see node/nest.glsl. */
#ifndef QMAT_COPY_INTERFACE_H
#define QMAT_COPY_INTERFACE_H

#define DIMS 4
#define OPERANDS 3

#define QUADS_PER_BLOCK 8
#define TRANSPOSE_TILE 32

struct Params {
    uint64_t row_stride;     /* of the operand that is indexed; of src in a transpose */
    uint64_t dst_row_stride; /* in a transpose */
    uint32_t rows, columns;  /* likewise: of the operand that is indexed, or of src */
};

#endif
