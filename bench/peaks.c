#include "bench/peaks.h"

#include <math.h>

#include "io/clock.h"
#include "kernels/team.h"

enum { SAMPLE_COUNT = 40, ROUND_COUNT = 100000, CHAIN_COUNT = 12, PIECE_BYTES = 4 << 20 };

/* Runs an instruction or two on CHAIN_COUNT independent registers, numbered \r, and gives how many it ran a second. */
#define TIME_CHAINS(rate, first, step, ...)                                                                \
    for (int sample = 0; sample < SAMPLE_COUNT; sample++) {                                                \
        uint64_t start_ns = clock_ns();                                                                    \
        for (int round = 0; round < ROUND_COUNT; round++)                                                  \
            __asm__ volatile(first "\n.irp r,0,1,2,3,4,5,6,7,8,9,10,11\n" step "\n.endr" ::: __VA_ARGS__); \
        (rate) = fmax(rate, (double)CHAIN_COUNT * ROUND_COUNT / seconds_since(start_ns));                  \
    }

#ifdef __x86_64__

#define TIME(rate, step)                                                                                               \
    TIME_CHAINS(rate, "vpxor %%xmm15, %%xmm15, %%xmm15", step, "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", \
                "xmm7", "xmm8", "xmm9", "xmm10", "xmm11", "xmm14", "xmm15")

struct peak measure_peak(const struct isa *isa)
{
    double dots = 0, fmas = 0, lanes = isa->feature == ISA_AVX512 ? 16 : 8;
    if (isa->feature == ISA_PLAIN)
        return (struct peak){0};
    if (isa->feature == ISA_AVX512) {
        TIME(dots, "vpdpbusd %%zmm15, %%zmm15, %%zmm\\r")
        TIME(fmas, "vfmadd231ps %%zmm15, %%zmm15, %%zmm\\r")
    } else {
        if (isa->feature == ISA_AVXVNNI)
            TIME(dots, "%{vex%} vpdpbusd %%ymm15, %%ymm15, %%ymm\\r")
        else
            TIME(dots, "vpmaddubsw %%ymm15, %%ymm15, %%ymm14\nvpaddw %%ymm14, %%ymm\\r, %%ymm\\r")
        TIME(fmas, "vfmadd231ps %%ymm15, %%ymm15, %%ymm\\r")
    }
    __asm__ volatile("vzeroupper");
    return (struct peak){dots * lanes * 8, fmas * lanes * 2};
}

#elif defined(__aarch64__)

#define TIME(rate, step)                                                                                               \
    TIME_CHAINS(rate, ".arch armv8.2-a+dotprod\nmovi v15.4s, 0", step, "v0", "v1", "v2", "v3", "v4", "v5", "v6", "v7", \
                "v8", "v9", "v10", "v11", "v15")

struct peak measure_peak(const struct isa *isa)
{
    double dots = 0, fmas = 0;
    if (isa->feature == ISA_NEON) {
        TIME(dots, "sdot v\\r\\().4s, v15.16b, v15.16b")
        TIME(fmas, "fmla v\\r\\().4s, v15.4s, v15.4s")
    }
    return (struct peak){dots * 32, fmas * 8};
}

#endif

static void read_piece(void *memory, uint32_t piece, unsigned member)
{
    (void)member;
    const volatile uint8_t *bytes = (const uint8_t *)memory + (size_t)piece * PIECE_BYTES;
    for (size_t i = 0; i < PIECE_BYTES; i += 64)
        (void)bytes[i];
}

double measure_reads(const uint8_t *memory, size_t bytes, unsigned thread_count)
{
    struct team *team;
    struct error error;
    if (team_create(thread_count, (struct numa_choice){0}, &team, &error) != OK)
        return 0;
    double best = 0;
    for (int sample = 0; sample < SAMPLE_COUNT; sample++) {
        uint64_t start_ns = clock_ns();
        team_run(team, read_piece, (void *)memory, (uint32_t)(bytes / PIECE_BYTES));
        best = fmax(best, (double)align_down(bytes, PIECE_BYTES) / seconds_since(start_ns));
    }
    team_destroy(team);
    return best;
}
