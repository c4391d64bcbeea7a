#include "engine/blocks/experts.h"

#include <string.h>

#include "engine/cluster/cluster.h"
#include "io/clock.h"

/* So few rows cost less to download in vain than a second wait does. */
enum { ANTICIPATED_ROW_LIMIT = 16 };

static struct station station_of(const struct experts *experts, unsigned processor)
{
    const struct pass *pass = experts->pass;
    const struct workspace *work = pass->work;
    if (processor != pass->processors->home)
        return pass->processors->all[processor].station;
    return (struct station){pass->backend, pass->weights->vectors, *experts->input, work->hidden, work->picks,
                            work->parts};
}

static size_t input_bytes(const struct experts *experts)
{
    return (size_t)experts->pass->row_count * experts->input->width * sizeof(float);
}

static void queue_input_for_host(struct experts *experts)
{
    struct backend *home = experts->pass->backend;
    home->ops->queue_download(home, station_of(experts, ON_CPU).input.rows[FORM_F32], experts->input->rows[FORM_F32],
                              input_bytes(experts));
    experts->input_is_on_host = true;
}

void experts_anticipate(struct experts *experts)
{
    experts->input_is_on_host = experts->pass->processors->home == ON_CPU;
    if (!experts->input_is_on_host && experts->pass->row_count <= ANTICIPATED_ROW_LIMIT)
        queue_input_for_host(experts);
}

/* Gives the groups of foreign experts their ends, rank by rank from `end` on. Returns the last. */
static uint32_t group_by_rank(const struct experts *experts, uint32_t end)
{
    const struct pass *pass = experts->pass;
    sluice_cluster *cluster = pass->cluster;
    uint32_t expert_count = pass->shape->expert_count;
    const uint8_t *owners = cluster->owners + (size_t)(experts->layer - pass->shape->dense_layer_count) * expert_count;
    for (unsigned rank = 0; rank < cluster->link->rank_count; rank++) {
        uint32_t first = end;
        for (uint32_t expert = 0; expert < expert_count && rank != cluster->link->rank; expert++)
            if (owners[expert] == rank)
                pass->work->host.groups[expert].first_part = end += pass->work->host.groups[expert].part_count;
        cluster->parts[rank] = (struct part_run){first, end - first};
    }
    return end;
}

/* A counting sort of the choices. Each processor's parts lie together, the home's first and other ranks' last. A
 * dropped choice has the part of the one that it repeats. */
static void group_by_expert(struct experts *experts)
{
    struct pass *pass = experts->pass;
    struct workspace *work = pass->work;
    const struct processors *processors = pass->processors;
    uint32_t expert_count = pass->shape->expert_count, top_k = pass->shape->top_k, end = 0;
    struct part_run *groups = memset(work->host.groups, 0, expert_count * sizeof *groups);
    for (size_t row = 0; row < pass->row_count; row++) {
        const uint32_t *choices = work->host.choices + row * top_k;
        for (uint32_t rank = 0; rank < top_k; rank++)
            groups[choices[rank]].part_count +=
                !lossy_has_dropped(choices, work->host.shares + row * experts->share_count, rank);
    }
    for (unsigned turn = 0; turn < processors->count; turn++) {
        unsigned processor = (processors->home + turn) % processors->count;
        uint32_t first = end;
        for (uint32_t expert = 0; expert < expert_count; expert++)
            if (pager_processor_of(pass->pager, expert) == processor)
                groups[expert].first_part = end += groups[expert].part_count;
        experts->posts[processor] = (struct post){station_of(experts, processor), first, end - first};
    }
    experts->part_count = pass->cluster ? group_by_rank(experts, end) : end;
    for (size_t row = pass->row_count; row-- > 0;) {
        const uint32_t *choices = work->host.choices + row * top_k;
        struct share *shares = work->host.shares + row * experts->share_count;
        for (uint32_t rank = top_k; rank-- > 0;) {
            struct part_run *group = &groups[choices[rank]];
            shares[rank].part = group->first_part - 1;
            if (!lossy_has_dropped(choices, shares, rank))
                work->host.picks[--group->first_part] = (uint32_t)row;
        }
    }
}

static const struct stored_matrix *matrix_of(const struct experts *experts, enum role role, uint32_t expert)
{
    return blueprint_matrix(experts->pass->weights->blueprint, role, experts->layer, expert);
}

static unsigned forms_of_choices(const struct experts *experts)
{
    const struct pass *pass = experts->pass;
    unsigned forms = 0;
    for (uint32_t expert = 0; expert < pass->shape->expert_count; expert++)
        if (pass->work->host.groups[expert].part_count > 0)
            forms |= form_bit(matrix_of(experts, ROLE_EXPERT_GATE, expert)) |
                     form_bit(matrix_of(experts, ROLE_EXPERT_UP, expert));
    return forms;
}

static status await_input_on_host(struct experts *experts, struct error *error)
{
    struct backend *home = experts->pass->backend;
    if (experts->input_is_on_host)
        return OK;
    queue_input_for_host(experts);
    return home->ops->wait(home, error);
}

static status supply(struct experts *experts, unsigned processor, unsigned forms, struct error *error)
{
    struct pass *pass = experts->pass;
    struct post *post = &experts->posts[processor];
    struct station *station = &post->station;
    struct backend *backend = station->backend;
    bool is_away = processor != pass->processors->home;
    if (is_away)
        TRY(await_input_on_host(experts, error));
    if (is_away && processor != ON_CPU)
        backend->ops->upload(backend, station->input.rows[FORM_F32], station_of(experts, ON_CPU).input.rows[FORM_F32],
                             input_bytes(experts));
    backend->ops->upload(backend, station->picks + post->first_part, pass->work->host.picks + post->first_part,
                         post->part_count * sizeof *station->picks);
    station->input = input_rows(&station->input, 0, pass->row_count, forms);
    backend->ops->quantize(backend, &station->input, 1);
    return OK;
}

status experts_start(struct experts *experts, struct error *error)
{
    struct pass *pass = experts->pass;
    group_by_expert(experts);
    unsigned forms = forms_of_choices(experts);
    if (pass->cluster)
        TRY(await_input_on_host(experts, error));
    for (unsigned processor = 0; processor < pass->processors->count; processor++)
        if (experts->posts[processor].part_count > 0)
            TRY(supply(experts, processor, forms, error));
    pass->backend->ops->upload(pass->backend, pass->work->shares, pass->work->host.shares,
                               (size_t)pass->row_count * experts->share_count * sizeof *pass->work->shares);
    return OK;
}

struct product expert_product(const struct pass *pass, uint32_t layer, const struct station *station,
                              const struct piece *piece, struct part_run group)
{
    const struct weights *weights = pass->weights;
    const struct shape *shape = pass->shape;
    uint32_t expert = piece->page - expert_page(&weights->pages, layer - shape->dense_layer_count, 0);
    const struct stored_matrix *gate = blueprint_matrix(weights->blueprint, ROLE_EXPERT_GATE, layer, expert),
                               *up = blueprint_matrix(weights->blueprint, ROLE_EXPERT_UP, layer, expert),
                               *down = blueprint_matrix(weights->blueprint, ROLE_EXPERT_DOWN, layer, expert);
    const uint8_t *const *up_extents = piece->extents + extents_of(gate);
    struct input hidden = input_rows(&station->hidden, group.first_part, group.part_count, form_bit(down));
    if (piece->stage == STAGE_LATE)
        return (struct product){
            .weights = rows_matrix(down, 0, shape->expert_width, up_extents + extents_of(up), station->vectors),
            .input = hidden,
            .token_count = group.part_count,
            .output = station->outputs + (size_t)group.first_part * shape->expert_width,
            .output_stride = shape->expert_width,
            .bias = bias_at(station, weights, ROLE_EXPERT_DOWN, layer, (size_t)expert * shape->expert_width),
        };
    return (struct product){
        .weights = rows_matrix(up, 0, shape->ffn_width, up_extents, station->vectors),
        .gate = rows_matrix(gate, 0, shape->ffn_width, piece->extents, station->vectors),
        .input = station->input,
        .picks = station->picks + group.first_part,
        .token_count = group.part_count,
        .output = hidden.rows[FORM_F32],
        .output_stride = shape->ffn_width,
        .bias = bias_at(station, weights, ROLE_EXPERT_UP, layer, (size_t)expert * shape->ffn_width),
        .gate_bias = bias_at(station, weights, ROLE_EXPERT_GATE, layer, (size_t)expert * shape->ffn_width),
        .activation = shape->activation,
    };
}

/* The pieces are all on one processor. */
static void compute_pieces(const struct experts *experts, const struct piece *pieces, uint32_t count)
{
    const struct pass *pass = experts->pass;
    const struct station *station = &experts->posts[pieces->processor].station;
    page_id first_page = expert_page(&pass->weights->pages, experts->layer - pass->shape->dense_layer_count, 0);
    struct product products[STAGE_COUNT][PIECE_LIMIT];
    struct input hiddens[PIECE_LIMIT];
    size_t counts[STAGE_COUNT] = {0};
    for (const struct piece *piece = pieces; piece < pieces + count; piece++) {
        uint32_t expert = piece->page - first_page;
        struct part_run group = pass->work->host.groups[expert];
        if (piece->stage == STAGE_EARLY)
            hiddens[counts[STAGE_EARLY]] = input_rows(&station->hidden, group.first_part, group.part_count,
                                                      form_bit(matrix_of(experts, ROLE_EXPERT_DOWN, expert)));
        products[piece->stage][counts[piece->stage]++] = expert_product(pass, experts->layer, station, piece, group);
    }
    struct backend *backend = station->backend;
    backend->ops->multiply(backend, products[STAGE_EARLY], counts[STAGE_EARLY]);
    backend->ops->quantize(backend, hiddens, counts[STAGE_EARLY]);
    backend->ops->multiply(backend, products[STAGE_LATE], counts[STAGE_LATE]);
}

/* From other cards to the host, and from there to a card that is home. */
status experts_gather(const struct experts *experts, struct error *error)
{
    const struct pass *pass = experts->pass;
    size_t width = pass->shape->expert_width, part_bytes = width * sizeof(float);
    unsigned home = pass->processors->home;
    float *host_parts = experts->posts[ON_CPU].station.outputs;
    for (unsigned processor = card_processor(0); processor < pass->processors->count; processor++) {
        const struct post *post = &experts->posts[processor];
        struct backend *card = post->station.backend;
        if (processor != home && post->part_count > 0)
            TRY(card->ops->download(card, host_parts + post->first_part * width,
                                    post->station.outputs + post->first_part * width, post->part_count * part_bytes,
                                    error));
    }
    size_t first = experts->posts[home].part_count, end = experts->part_count;
    if (home != ON_CPU)
        pass->backend->ops->upload(pass->backend, pass->work->parts + first * width, host_parts + first * width,
                                   (end - first) * part_bytes);
    return OK;
}

status experts_compute(const struct experts *experts, struct error *error)
{
    for (;;) {
        struct pieces pieces;
        TRY(pass_next_pieces(experts->pass, &pieces, error));
        if (pieces.count == 0)
            return OK;
        uint64_t start_ns = clock_ns();
        for (uint32_t first = 0, count; first < pieces.count; first += count) {
            count = pieces_alike(&pieces, first);
            compute_pieces(experts, pieces.items + first, count);
        }
        pass_note_span(experts->pass, "experts", start_ns);
    }
}
