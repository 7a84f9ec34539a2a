#ifndef QMAT_TUNING_H
#define QMAT_TUNING_H

struct tuning;

#endif
