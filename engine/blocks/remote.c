#include "engine/blocks/remote.h"

#include <string.h>

#include "engine/cluster/talk.h"
#include "io/clock.h"

bool remote_wants_guess(const struct pass *pass, struct guess guess)
{
    const sluice_cluster *cluster = pass->cluster;
    EACH_RANK (rank, cluster ? cluster->members : 0)
        if (guess.is_certain || cluster->peers[rank].answer.wants_guess[guess.reach - 1])
            return true;
    return false;
}

void remote_note_choices(const struct experts *experts)
{
    const struct pass *pass = experts->pass;
    sluice_cluster *cluster = pass->cluster;
    if (!cluster)
        return;
    size_t top_k = pass->shape->top_k;
    uint32_t *routing = cluster->guesses - pass->row_count * top_k;
    cluster->order =
        (struct layer_order){experts->layer - pass->shape->dense_layer_count, .row_count = pass->row_count};
    cluster->input = experts->posts[ON_CPU].station.input.rows[FORM_F32];
    cluster->outputs = experts->posts[ON_CPU].station.outputs;
    for (size_t row = 0; row < pass->row_count; row++) {
        const uint32_t *choices = pass->work->host.choices + row * top_k;
        const struct share *shares = pass->work->host.shares + row * experts->share_count;
        for (uint32_t i = 0; i < top_k; i++)
            *routing++ = choices[i] | (lossy_has_dropped(choices, shares, i) ? CHOICE_DROPPED : 0);
    }
}

void remote_note_guess(const struct pass *pass, struct guess guess, const uint32_t *guesses)
{
    if (!pass->cluster || pass->cluster->order.guess_count == REACH_LIMIT)
        return;
    struct layer_order *order = &pass->cluster->order;
    size_t top_k = pass->shape->top_k, earlier_rows = order_routed_rows(order) - order->row_count;
    memcpy(pass->cluster->guesses + earlier_rows * top_k, guesses, guess.token_count * top_k * sizeof *guesses);
    if (order_routed_rows(order) == 0)
        order->layer = (uint32_t)left_after(guess.layer + 1, guess.reach);
    order->guesses[order->guess_count++] = guess;
}

static void send_order(const struct pass *pass, unsigned rank)
{
    sluice_cluster *cluster = pass->cluster;
    struct peer *peer = &cluster->peers[rank];
    const struct layer_order *order = &peer->command.order;
    size_t top_k = pass->shape->top_k, width = pass->shape->expert_width;
    peer->command = (struct directive){VERB_COMPUTE, .order = cluster->order};
    peer->command.order.part_count = order->row_count ? cluster->parts[rank].part_count : 0;
    talk_send(cluster, rank, &peer->command, sizeof peer->command);
    talk_send(cluster, rank, cluster->guesses - order->row_count * top_k,
              order_routed_rows(order) * top_k * sizeof(uint32_t));
    if (order->part_count == 0)
        return;
    talk_send(cluster, rank, cluster->input, order->row_count * width * sizeof(float));
    peer->body = cluster->outputs + cluster->parts[rank].first_part * width;
    peer->body_bytes = order->part_count * width * sizeof(float);
    cluster->awaited |= ONLY(rank);
}

status remote_start(const struct pass *pass, struct error *error)
{
    sluice_cluster *cluster = pass->cluster;
    if (!cluster || order_routed_rows(&cluster->order) == 0)
        return OK;
    uint32_t layer = pass->shape->dense_layer_count + cluster->order.layer;
    const struct stored_matrix *router = blueprint_matrix(pass->weights->blueprint, ROLE_ROUTER, layer, 0);
    cluster->order.batch_rows = pager_batch_rows(pass->pager);
    cluster->order.router_bytes = stored_bytes(router, router->row_count);
    EACH_RANK (rank, cluster->members)
        send_order(pass, rank);
    cluster->order = (struct layer_order){0};
    return talk_wait(cluster, cluster->members, error);
}

status remote_finish(const struct experts *experts, status own, struct error *error)
{
    struct pass *pass = experts->pass;
    sluice_cluster *cluster = pass->cluster;
    if (!cluster)
        return own;
    uint64_t start_ns = clock_ns();
    cluster->order = (struct layer_order){0};
    status result = talk_collect(cluster, own, error);
    pass->wait_ns += clock_ns() - start_ns;
    pass_note_span(pass, "wait", start_ns);
    struct pager_stats stats = pager_stats(pass->pager);
    peer_note_counts(cluster->peers, (struct rank_counts){cluster->peers->cache_bytes, stats.read_bytes,
                                                          stats.expert_hits, stats.expert_misses});
    return result;
}
