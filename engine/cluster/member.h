/* A member: member.c obeys rank 0, holdings.c finds the share on the drives, and labour.c computes. */
#pragma once

#include "engine/cluster/rank.h"

struct member {
    sluice_cluster *cluster;
    const char *path;
    sluice_options options;
    const struct depot *depot;
    struct directive command; /* the latest */
    struct response answer;

    /* While a model is open. It has rank 0's blueprint, without the dense matrices. */
    sluice_model *model;
    struct directive opening;
    struct checkpoint files; /* rank 0's, by name and size */
    void *file_list;         /* what those point into */
    float *prior;

    bool is_in_pass;
    uint32_t batch_rows, next_layer;
    uint64_t chores_ns; /* when they were last done */
};

/* Opens the model's storage: on the whole model if that is here, and else on the parts that `place` has written. */
status holdings_open(struct member *member, const struct drive_spec *drives, struct error *error);

/* Fills in the offer's last two fields. */
void holdings_list(const struct member *member, struct rank_offer *offer);

/* Receives the bodies of the latest order. */
status labour_receive(struct member *member, struct error *error);

/* Carries it out. The workspace's `parts` then start with those of the order, by ascending expert. */
status labour_compute(struct member *member, struct error *error);
