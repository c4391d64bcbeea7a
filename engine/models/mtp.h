/* A model's MTP head, which predicts the token after the next: a model of one layer, without an embedding or an output
 * matrix of its own. */
#pragma once

#include "engine/models/names.h"

/* For families' styles: what llama.cpp calls `nextn`, and the same in the folders of DeepSeek-V3 and GLM. */
/* clang-format off */
#define NEXTN_NAMES                                                                                  \
    {NAME(ROLE_NEXT_NORM, ALONE, "blk.#.nextn.enorm.weight", LAYER "enorm.weight")},                 \
    {NAME(ROLE_HIDDEN_NORM, ALONE, "blk.#.nextn.hnorm.weight", LAYER "hnorm.weight")},               \
    {NAME(ROLE_JOIN, ALONE, "blk.#.nextn.eh_proj.weight", LAYER "eh_proj.weight")},                  \
    {NAME(ROLE_OUTPUT_NORM, ALONE, "blk.#.nextn.shared_head_norm.weight", LAYER "shared_head.norm.weight")}
/* clang-format on */

extern const struct tensor_name nextn_names[];
extern const struct mtp_style nextn_styles[];

/* Its layer sees all earlier positions or, where the model compresses those, only a window. */
struct shape mtp_shape(const struct shape *model);

/* Each turns a model's naming into its head's: in the style that is written, or in the one that the checkpoint has.
 * They return false if there is none. */
bool mtp_naming_for_writing(struct naming *naming, const struct shape *model);
bool mtp_naming_of(struct naming *naming, const struct shape *model, const struct checkpoint *checkpoint);

/* Any tensor that is there to draft with, in whatever way; or NULL. */
const struct tensor *any_drafting_tensor(const struct checkpoint *checkpoint);

/* Whether it has such tensors, and no first layer to go with them. */
bool holds_only_a_head(const struct checkpoint *checkpoint);
