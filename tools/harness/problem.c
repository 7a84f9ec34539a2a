#include "problem.h"

#include <stdlib.h>
#include <string.h>

size_t problem_source_count(const struct problem *problem)
{
    size_t count = 0;
    while (count < MAX_SOURCES && problem->src[count].data)
        count++;
    return count;
}

void problem_vary_source(const struct problem *problem, size_t index, size_t op, size_t ops,
                         void *data)
{
    const struct source *source = &problem->src[index];
    if (op == ops - 1)
        memcpy(data, source->data, shape_elements(source->shape) * sizeof(int32_t));
    else
        source->vary(problem, op, data);
}

void problem_free(struct problem *problem)
{
    for (size_t i = 0; i < MAX_SOURCES; i++)
        free(problem->src[i].data);
}
