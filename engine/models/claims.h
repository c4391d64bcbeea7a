/* Finds the tensors that hold a weight, joins quantized codes with their scales, and keeps account of what is wrong. */
#pragma once

#include "engine/models/names.h"
#include "engine/models/quantization.h"

struct claims;

/* NULL if memory is short. Both arguments outlive the result, which free() releases. */
struct claims *claims_create(const struct checkpoint *checkpoint, const struct quantization *quantization);

struct wanted_weight {
    const struct tensor_name *row;
    struct spelled_name name;     /* as it is called when it is not quantized */
    struct dimensions dimensions; /* in weights */
};

/* The tensors of one weight. */
struct holding {
    const struct tensor *codes, *scales, *factor; /* the last two are NULL where the type has none */
    const char *suffix;                           /* of the codes' name */
    struct scheme scheme;
    enum scale_type scale_type;
    bool factor_divides;
};

/* DeepSeek-V4's suffix for scales, which alone takes the place of a name's ".weight". */
#define SCALE_IN_PLACE ".scale"

/* The name of one of a weight's tensors. */
struct spelled_name suffixed(const char *name, const char *suffix);

/* Whether there is a weight of that name, in any spelling. */
bool weight_exists(const struct checkpoint *checkpoint, const char *name);

/* False if the weight is of no use, or absent, in which case the holding has no codes. */
bool claims_take(struct claims *claims, const struct wanted_weight *wanted, struct holding *holding);

bool claims_hold(const struct claims *claims, const struct tensor *tensor);

/* Lets a tensor go unused, or any that hold a weight of that name. */
void claims_skip(struct claims *claims, const struct tensor *tensor);
void claims_skip_weight(struct claims *claims, const char *name);

/* One of a holding's matrices. `factor` is set if the holding has one, and the caller numbers it. */
struct stored_matrix holding_matrix(const struct holding *holding, const struct wanted_weight *wanted, uint32_t expert,
                                    struct stored_factor *factor);

/* Objects to all that claims_take() found wrong, and to the tensors that nothing has claimed. Returns how
 * many of these objections name a cure. */
size_t claims_report(struct claims *claims, bool with_missing, struct objections *objections);
