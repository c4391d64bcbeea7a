/* Safetensors folders: config, index and headers, and on to the plan. */
#include "tests/fuzz/planning.h"

int LLVMFuzzerTestOneInput(const uint8_t *input, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *input, size_t size)
{
    plan_bundle(input, size);
    return 0;
}
