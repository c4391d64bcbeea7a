#include "kernels/codebooks.h"

#include "kernels/codebook_tables.h"

#define ENTRY(entry) entry,
#define OCTET(entry) ((entry) | (entry) << 14) & 0x33333333,
#define AS_ENTRIES(name) _Alignas(64) const uint16_t name##_codebook[] = {name##_TABLE(ENTRY)}
#define AS_OCTETS(name) const uint32_t name##_codebook_octets[] = {name##_TABLE(OCTET)}

AS_ENTRIES(IQ3_S);
AS_ENTRIES(IQ3_XXS);
AS_ENTRIES(IQ2_S);
AS_ENTRIES(IQ2_XS);
AS_ENTRIES(IQ2_XXS);
AS_ENTRIES(IQ1_S);

AS_OCTETS(IQ2_S);
AS_OCTETS(IQ2_XS);
AS_OCTETS(IQ2_XXS);
AS_OCTETS(IQ1_S);
