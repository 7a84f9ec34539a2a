#include "bench.h"

#include <err.h>
#include <inttypes.h>
#include <stdio.h>

const struct qmat_type_info *benchmark_type(size_t index)
{
    static const enum qmat_type types[BENCHMARK_TYPES] = {
        QMAT_TYPE_Q4_0,  QMAT_TYPE_Q8_0,    QMAT_TYPE_Q4_K,  QMAT_TYPE_Q6_K,    QMAT_TYPE_Q4_1,
        QMAT_TYPE_Q5_0,  QMAT_TYPE_Q5_1,    QMAT_TYPE_MXFP4, QMAT_TYPE_Q2_K,    QMAT_TYPE_Q3_K,
        QMAT_TYPE_Q5_K,  QMAT_TYPE_IQ1_S,   QMAT_TYPE_IQ1_M, QMAT_TYPE_IQ2_XXS, QMAT_TYPE_IQ2_XS,
        QMAT_TYPE_IQ2_S, QMAT_TYPE_IQ3_XXS, QMAT_TYPE_IQ3_S, QMAT_TYPE_IQ4_NL,  QMAT_TYPE_IQ4_XS,
        QMAT_TYPE_F32,   QMAT_TYPE_F16,     QMAT_TYPE_BF16,
    };
    return index < BENCHMARK_TYPES ? qmat_type_get(types[index]) : NULL;
}

bool bench_wants(const struct bench *bench, enum qmat_type type)
{
    return bench->types >> type & 1;
}

struct matrices bench_matrices(const struct bench *bench, enum qmat_type type, uint64_t m,
                               uint64_t k, uint64_t count)
{
    /* Whole tiles, as at full size: on lavapipe, ggml gets ragged edges wrong. */
    uint64_t short_k = roundup(howmany(k, bench->shrink), QMAT_SPAN);
    uint64_t short_m = roundup(howmany(m, bench->shrink), 64);
    return (struct matrices){
        .type = type,
        .shape = {MIN(k, short_k), MIN(m, short_m), count, 1},
    };
}

void print_header(void)
{
    puts("suite,op,plugin,precision,type,m,n,k,matrices,us,error,peer,peer_us,peer_error,"
         "bytes,bound,floor_us,share,packed,host_bytes,settings");
}

static void print_text(const char *text)
{
    printf(",%s", text ? text : "");
}

static void print_fixed(double value, int decimals)
{
    putchar(',');
    if (value != 0)
        printf("%.*f", decimals, value);
}

static void print_row(const struct bench *bench, const struct row *row)
{
    fputs(bench->suite, stdout);
    print_text(row->op);
    print_text(row->plugin);
    print_text(precision_name(row->precision));
    print_text(qmat_type_get(row->type)->name);
    printf(",%" PRIu64 ",%" PRIu64 ",%" PRIu64 ",%" PRIu64, row->m, row->n, row->k, row->matrices);
    printf(",%.2f,%.1e", row->us, row->error);
    if (row->peer)
        printf(",%s,%.2f,%.1e", row->peer, row->peer_us, row->peer_error);
    else
        fputs(",,,", stdout);
    print_fixed((double) row->bytes, 0);
    print_text(row->bound);
    print_fixed(row->floor_us, 2);
    print_fixed(row->floor_us / row->us, 3);
    print_fixed(row->packed, 4);
    print_fixed((double) row->host_bytes, 0);
    print_text(row->settings);
    putchar('\n');
    if (fflush(stdout))
        err(1, "cannot write the results");
}

void bench_report(struct bench *bench, const struct row *row, bool correct)
{
    if (!correct) {
        bench->wrong_results++;
        warnx("WRONG: %s %s by %s at precision %s, m=%" PRIu64 " n=%" PRIu64 " k=%" PRIu64
              ": error %.1e, the peer's %.1e",
              row->op, qmat_type_get(row->type)->name, row->plugin, precision_name(row->precision),
              row->m, row->n, row->k, row->error, row->peer_error);
    } else if (!bench->compile_only) {
        print_row(bench, row);
    }
}
