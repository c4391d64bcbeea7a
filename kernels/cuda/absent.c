/* Stands in for the CUDA back end in a build without nvcc. */
#include "kernels/ops.h"

status cuda_backend_open(unsigned card, struct backend **backend, struct error *error)
{
    (void)card;
    *backend = NULL;
    return FAIL(error, "This sluice was built without CUDA. Install the CUDA Toolkit and build it again.");
}

unsigned cuda_card_count(void)
{
    return 0;
}
