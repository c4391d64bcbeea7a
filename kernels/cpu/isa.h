/* The instruction sets that this build has kernels for, and the choice among them. */
#pragma once

#include "kernels/cpu/kernels.h"

/* Each level includes those below it. */
enum isa_level { ISA_PLAIN, ISA_AVX2, ISA_AVX512 };

struct isa {
    const char *name;  /* as cpu_backend_open() takes it */
    const char *title; /* for people */
    enum isa_level level;
    const struct product_kernels *products;
    const struct vector_kernels *vectors;
};

/* The most that this processor and its operating system support. */
enum isa_level isa_detect(void);

/* Finds the set of that name, which must not lie above `supported`. NULL and "auto" take the best there is, and log a
 * warning if that is plain C. */
status isa_choose(const char *name, enum isa_level supported, const struct isa **isa, struct error *error);
