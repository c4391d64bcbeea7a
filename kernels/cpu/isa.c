#include "kernels/cpu/isa.h"

#include <string.h>

#include "io/log.h"

#ifdef __x86_64__
#include <cpuid.h>
#elif defined(__aarch64__)
#include <sys/auxv.h>
#endif

const struct isa isas[] = {
#ifdef __x86_64__
    {"avx512", "AVX-512", ISA_AVX512, &avx512_products, &avx512_vectors},
    {"avxvnni", "AVX-VNNI", ISA_AVXVNNI, &avxvnni_products, &avx2_vectors},
    {"avx2", "AVX2", ISA_AVX2, &avx2_products, &avx2_vectors},
#elif defined(__aarch64__)
    {"neon", "NEON", ISA_NEON, &neon_products, &neon_vectors},
#endif
    {"ref", "plain C", ISA_PLAIN, &ref_products, &ref_vectors},
};
const size_t isa_count = COUNT_OF(isas);

#ifdef __x86_64__

#define WHY_PLAIN "This processor lacks AVX2, FMA or F16C"

/* Clang's __builtin_cpu_supports() does not know these two. */
static bool has_f16c(void)
{
    unsigned eax, ebx, ecx, edx;
    return __get_cpuid(1, &eax, &ebx, &ecx, &edx) && (ecx & bit_F16C);
}

static bool has_avxvnni(void)
{
    unsigned eax, ebx, ecx, edx;
    return __get_cpuid_count(7, 1, &eax, &ebx, &ecx, &edx) && (eax >> 4 & 1);
}

/* The built-in also asks whether the operating system saves the wide registers. */
unsigned isa_detect(void)
{
    __builtin_cpu_init();
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") || !has_f16c())
        return ISA_PLAIN;
    bool has_avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl") &&
                      __builtin_cpu_supports("avx512vnni");
    return ISA_AVX2 | (has_avxvnni() ? ISA_AVXVNNI : 0) | (has_avx512 ? ISA_AVX512 : 0);
}

#elif defined(__aarch64__)

#define WHY_PLAIN "This processor lacks NEON's dot products"

unsigned isa_detect(void)
{
    return getauxval(AT_HWCAP) & HWCAP_ASIMDDP ? ISA_NEON : ISA_PLAIN;
}

#else

#define WHY_PLAIN "There are no vector kernels for this kind of processor"

unsigned isa_detect(void)
{
    return ISA_PLAIN;
}

#endif

status isa_choose(const char *name, unsigned supported, const struct isa **isa, struct error *error)
{
    const struct isa *best = isas;
    while (!isa_runs(best->feature, supported))
        best++;
    if (!name || strcmp(name, "auto") == 0) {
        if (best->feature == ISA_PLAIN)
            log_line(WHY_PLAIN ", so sluice computes in plain C, which will be very slow.");
        *isa = best;
        return OK;
    }
    for (const struct isa *set = isas; set < isas + isa_count; set++) {
        if (strcmp(name, set->name) != 0)
            continue;
        if (!isa_runs(set->feature, supported))
            return FAIL(error, "This processor cannot run the %s kernels. The best that it runs is %s: ask for that.",
                        name, best->name);
        *isa = set;
        return OK;
    }
    error_set(error, "This sluice has no kernels named \"%s\" for its kind of processor. Choose one of: auto", name);
    for (size_t i = 0; i < isa_count; i++)
        error_append(error, ", %s", isas[i].name);
    error_append(error, ".");
    return MISUSED;
}
