/* The grammar of arguments that each stand between tags: strings as bare text, and other values as JSON. */
#pragma once

#include "engine/text/reply/calls.h"

struct argument_tags {
    const char *before_name, *before_value, *end;

    /* Each may be NULL. */
    const char *padding;                                              /* on both sides of the end */
    rule (*describe_name)(struct grammar *grammar, const char *name); /* where names are escaped */
    const char *(*type_label)(enum value_types type);                 /* what follows the name, and tells the type */
};

rule describe_tagged_arguments(struct grammar *grammar, const struct tool *tool, const struct argument_tags *tags);
