/* What the two halves of choose_entries() share. */
#pragma once

#include "kernels/cuda/card.cuh"

/* Only the card knows how deep the rows are. */
static inline bool may_choose(const choosing &work)
{
    return work.score_stride > work.limit;
}

/* How many entries a row has to choose among; 0 if it takes them all. */
DEVICE uint32_t candidate_count(const choosing &work, size_t row)
{
    uint32_t seen = entries_seen(work.places[row].position, work.entries.ratio);
    return seen > work.limit ? seen : 0;
}

/* scores.cu */
void cuda_load_scores(card *card);
void cuda_score_entries(backend *backend, const choosing &work);
