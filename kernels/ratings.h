/* What a router makes of a logit, for route() and for those who compare its experts. */
#pragma once

#include "kernels/formulas.h"
#include "kernels/ops.h"

/* Of a router that is no softmax. */
FORMULA float rating_of(enum rating rating, float logit)
{
    return rating == RATE_BY_ROOT ? sqrtf(softplus(logit)) : times_sigmoid(1, logit);
}
