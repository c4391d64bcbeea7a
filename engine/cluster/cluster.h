/* Several machines as one. Rank 0 has the model as any process does, but computes only its own share of the experts.
 * Each other rank is a member: it has a share and a pager, and nothing else. docs/cluster.md describes it.
 *
 * A cluster serves one model at a time, and whichever thread uses that model. */
#pragma once

#include <stdatomic.h>

#include "engine/cluster/depot.h"
#include "engine/cluster/messages.h"
#include "engine/sluice.h"
#include "engine/workspace.h"
#include "io/link.h"

/* What rank 0 knows of a rank, itself among them. */
struct peer {
    struct greeting greeting;
    struct rank_capacity capacity;
    uint64_t expert_count; /* that it owns */
    _Atomic uint64_t cache_bytes, read_bytes, expert_hits, expert_misses;
    _Atomic uint64_t wait_ns; /* of rank 0 for it, once its own experts were done */

    struct directive command;
    struct response answer;
    void *body; /* where that of a good answer goes */
    size_t body_bytes;
    struct error error;
};

struct sluice_cluster {
    struct link *link;
    uint64_t members;  /* all ranks but 0 */
    bool deals_afresh; /* whatever shares were saved */
    bool is_broken;
    struct error breakage;

    /* While a model is open. */
    bool is_open;
    uint8_t *owners;                       /* [layer][expert] */
    bool *foreign;                         /* the same, for the page table */
    struct rank_offer *offers[RANK_LIMIT]; /* until the shares are settled */
    struct layer_order order;              /* that is being put together */
    uint32_t *choices, *guesses;           /* its routing: the first ends where the second starts */
    const float *input;                    /* its rows */
    float *outputs;                        /* all parts of the layer */
    struct part_run parts[RANK_LIMIT];     /* each member's, among those */
    uint64_t awaited;                      /* the members that owe an answer */

    struct peer peers[];
};

/* Every rank calls this. Rank 0 fails, naming them, if members run another version; the cluster is then broken. */
status cluster_join(struct link *link, sluice_cluster **cluster, struct error *error);

/* Rank 0 thereby dismisses the members. Returns false if the cluster is broken, and the job has to be killed. */
bool cluster_leave(sluice_cluster *cluster);

/* Fails once a rank is lost. It never waits, and takes NULL too. */
status cluster_check(sluice_cluster *cluster, struct error *error);

/* ---- Rank 0, for model.c. Each does nothing for a model without a cluster. ---- */

/* Describes the model, which has its identity and is as its files have it, and takes the members' offers. */
status cluster_open(sluice_model *model, const sluice_options *options, struct error *error);

/* Once the model is otherwise open: recalls or deals the shares, and has every rank plan for its own. */
status cluster_settle(sluice_model *model, const sluice_options *options, struct error *error);

/* Has the members load, once the vectors are there. The second waits for them, whatever became of the loading here. */
void cluster_start_loading(const sluice_model *model);
status cluster_finish_loading(const sluice_model *model, status own, struct error *error);

void cluster_close(sluice_model *model);

/* ---- Members ---- */

/* A member's whole life. `path` is the model, or a folder with its share, or nothing that exists if `place` has noted
 * one. With a depot it takes a share, and computes nothing. It fails only if the cluster breaks. */
status cluster_attend(sluice_cluster *cluster, const char *path, const sluice_options *options,
                      const struct depot *depot, struct error *error);
