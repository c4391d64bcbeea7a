#include "kernels/cpu/isa.h"

#include <string.h>

#include "io/log.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

/* The best comes first. */
static const struct isa sets[] = {
#ifdef __x86_64__
    {"avx512", "AVX-512", ISA_AVX512, &avx512_products, &avx512_vectors},
    {"avx2", "AVX2", ISA_AVX2, &avx2_products, &avx2_vectors},
#endif
    {"ref", "plain C", ISA_PLAIN, &ref_products, &ref_vectors},
};

#ifdef __x86_64__

#define WHY_PLAIN "This processor lacks AVX2, FMA or F16C"

/* Clang's __builtin_cpu_supports() does not know this one. */
static bool has_f16c(void)
{
    unsigned eax, ebx, ecx, edx;
    return __get_cpuid(1, &eax, &ebx, &ecx, &edx) && (ecx & bit_F16C);
}

/* The built-in also asks whether the operating system saves the wide registers. */
enum isa_level isa_detect(void)
{
    __builtin_cpu_init();
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") || !has_f16c())
        return ISA_PLAIN;
    bool has_avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl") &&
                      __builtin_cpu_supports("avx512vnni");
    return has_avx512 ? ISA_AVX512 : ISA_AVX2;
}

#else

#define WHY_PLAIN "There are no vector kernels for this kind of processor"

enum isa_level isa_detect(void)
{
    return ISA_PLAIN;
}

#endif

status isa_choose(const char *name, enum isa_level supported, const struct isa **isa, struct error *error)
{
    const struct isa *best = sets;
    while (best->level > supported)
        best++;
    if (!name || strcmp(name, "auto") == 0) {
        if (best->level == ISA_PLAIN)
            log_line(WHY_PLAIN ", so sluice computes in plain C, which will be very slow.");
        *isa = best;
        return OK;
    }
    for (const struct isa *set = sets; set < sets + COUNT_OF(sets); set++) {
        if (strcmp(name, set->name) != 0)
            continue;
        if (set->level > supported)
            return FAIL(error, "This processor cannot run the %s kernels. The best that it runs is %s: ask for that.",
                        name, best->name);
        *isa = set;
        return OK;
    }
    error_set(error, "There is no instruction set named \"%s\". Choose one of: auto", name);
    for (size_t i = 0; i < COUNT_OF(sets); i++)
        error_append(error, ", %s", sets[i].name);
    error_append(error, ".");
    return MISUSED;
}
