/* What each role's tensor is called in each format, and the dimensions that it has there. */
#pragma once

#include "engine/models/family.h"

/* How one checkpoint spells its names and keys. */
struct naming {
    const struct family *family;
    enum format format;
    const char *body, *head; /* as in a wrapper */
    bool nests_settings;
    const struct mtp_style *mtp; /* if these are the names of an MTP head */
    uint32_t first_layer;        /* what the files call layer 0 */
};

struct naming naming_of(const struct checkpoint *checkpoint, const struct family *family);
struct naming naming_for_writing(const struct family *family, enum format format, bool wrapped);

/* A role's names in order of preference, counted by `index` from 0; NULL after the last. */
const struct tensor_name *role_name(const struct naming *naming, enum role role, size_t index);

/* The first, or in a local layer any that is kept for those. */
const struct tensor_name *usual_name(const struct naming *naming, enum role role, bool is_local);

struct spelled_name {
    char text[128];
};

struct spelled_name spell_name(const struct naming *naming, const struct tensor_name *name, uint32_t layer,
                               uint32_t expert);

/* Of the tensor by that name. */
struct dimensions named_dimensions(const struct shape *shape, const struct tensor_name *name, uint32_t layer);

/* Whether a tensor has one matrix or vector for all experts. */
static inline bool name_is_stacked(const struct tensor_name *name)
{
    return name->packing >= STACKED && name->role >= FIRST_EXPERT_ROLE;
}

/* Whether it has gate and up together. */
static inline bool packing_is_paired(enum packing packing)
{
    return packing >= FUSED_FIRST;
}

/* Whether the role before this one has met the same tensor. */
static inline bool name_is_second(const struct tensor_name *name)
{
    return name->packing == FUSED_SECOND || name->packing == WOVEN_SECOND || name->conversion == ODD_ITEMS;
}

/* Whether a tensor's whole numbers are meant as such. */
bool name_is_of_table(const char *name);

/* Tensors that text does not need: those that see or hear, and those that draft further tokens. */
bool name_is_of_tower(const char *name);
bool name_is_of_draft(const struct naming *naming, const struct shape *shape, const char *name);
