/* Lets Criterion run under ThreadSanitizer. It maps memory at 32 TiB plus rand_r() times 16 MiB, and nearly all of that
 * range is the sanitizer's. This stays within the 256 GiB from 85 TiB on, which are left to the program. */
#include <stdlib.h>

#if defined(__SANITIZE_THREAD__) && defined(__x86_64__)
int rand_r(unsigned *seed)
{
    return 0x350000 + (int)(++*seed % 0x4000);
}
#endif
