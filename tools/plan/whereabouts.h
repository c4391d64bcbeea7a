/* Tells, without the network, whether what the user typed is to be looked for on this machine or on the hub. */
#pragma once

#include "tools/pull/reference.h"

struct whereabouts {
    bool is_remote;
    bool is_shadowed; /* it could be a hub's name, but its owner is a folder here, so it is taken for a path */
    struct reference reference; /* of a remote one */
    struct file_path name;      /* to open or to pull; an address has become OWNER/NAME[:FILE] */
};

/* Fails only for an address that names no model. */
status whereabouts_of(const char *model, struct whereabouts *whereabouts, struct error *error);
