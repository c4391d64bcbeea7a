/* The instruction sets that this build has kernels for, and the choice among them. */
#pragma once

#include "kernels/cpu/kernels.h"

/* A bit each: a processor with AVX-512 may well lack AVX-VNNI. */
enum isa_feature { ISA_PLAIN = 0, ISA_AVX2 = 1, ISA_AVXVNNI = 2, ISA_AVX512 = 4, ISA_NEON = 8 };

struct isa {
    const char *name;  /* as cpu_backend_open() takes it */
    const char *title; /* for people */
    enum isa_feature feature;
    const struct product_kernels *products;
    const struct vector_kernels *vectors;
};

/* The best comes first, and plain C last. */
extern const struct isa isas[];
extern const size_t isa_count;

/* The features that this processor and its operating system support. */
unsigned isa_detect(void);

static inline bool isa_runs(enum isa_feature feature, unsigned supported)
{
    return (feature & ~supported) == 0;
}

/* Finds the set of that name, which must be among the `supported` features. NULL and "auto" take the best there is, and
 * log a warning if that is plain C. */
status isa_choose(const char *name, unsigned supported, const struct isa **isa, struct error *error);
