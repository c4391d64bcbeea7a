/* A member obeys rank 0, one command at a time. What it cannot do, it answers with a failure; it fails itself only if
 * it cannot even listen. */
#include "engine/cluster/member.h"

#include <stdlib.h>
#include <string.h>

#include "engine/batches.h"
#include "engine/cluster/talk.h"
#include "engine/part.h"
#include "io/clock.h"
#include "io/units.h"

enum { CHORE_PERIOD_NS = 50000000 };

static status answer(struct member *member, status result, const void *body, size_t body_bytes, struct error *error)
{
    member->answer.result = result;
    member->answer.counts = rank_counts(member->model);
    talk_send(member->cluster, 0, &member->answer, sizeof member->answer);
    talk_send(member->cluster, 0, result == OK ? body : error, result == OK ? body_bytes : sizeof *error);
    return talk_wait(member->cluster, ROOT, error);
}

/* Into memory of its own, which the caller frees. */
static status receive_new(struct member *member, void *pointer, size_t bytes, struct error *error)
{
    void *memory = malloc(bytes + 1);
    memcpy(pointer, &memory, sizeof memory);
    if (!memory)
        return FAIL_NO_MEMORY(error);
    talk_receive(member->cluster, 0, memory, bytes);
    return talk_wait(member->cluster, ROOT, error);
}

/* ---- Opening ---- */

static status receive_files(struct member *member, struct error *error)
{
    uint32_t count = member->opening.open.file_count;
    TRY(receive_new(member, &member->file_list, count * sizeof(uint64_t) + member->opening.open.names_bytes, error));
    struct checkpoint_file *files = calloc(count, sizeof *files);
    if (!files)
        return FAIL_NO_MEMORY(error);
    const uint64_t *sizes = member->file_list;
    const char *name = (const char *)(sizes + count);
    for (uint32_t f = 0; f < count; f++, name += strlen(name) + 1)
        files[f] = (struct checkpoint_file){name, sizes[f]};
    member->files = (struct checkpoint){.name = member->opening.open.name, .files = files, .file_count = count};
    return OK;
}

static status receive_model(struct member *member, struct error *error)
{
    sluice_model *model = member->model = calloc(1, sizeof *model);
    if (!model)
        return FAIL_NO_MEMORY(error);
    member->opening = member->command;
    model->cluster = member->cluster;
    model->portion = (struct portion){.is_of_cluster = true, .has_only_experts = true};
    model->identity = member->opening.open.identity;
    struct blueprint *blueprint = &model->blueprint;
    blueprint->family = member->opening.open.family;
    blueprint->factor_count = member->opening.open.factor_count;
    talk_receive(member->cluster, 0, &blueprint->shape, sizeof blueprint->shape);
    TRY(talk_wait(member->cluster, ROOT, error));
    size_t bytes = blueprint_matrix_count(&blueprint->shape) * sizeof *blueprint->matrices;
    TRY(receive_new(member, &blueprint->matrices, bytes, error));
    return receive_files(member, error);
}

/* The vectors stay, so that they lie as rank 0's do. */
static void drop_dense_matrices(struct blueprint *blueprint)
{
    for (enum role role = 0; role < FIRST_EXPERT_ROLE; role++)
        for (uint32_t layer = 0; layer < blueprint->shape.layer_count && role_is_multiplied(role); layer++)
            blueprint_replace(blueprint, role, layer, (struct stored_matrix){0});
}

/* A part has a header, and whole blocks around each extent. */
static status survey_depot(const struct member *member, struct rank_capacity *capacity, struct error *error)
{
    const struct page_sizes *sizes = &member->model->weights.pages.sizes;
    uint64_t room_bytes, all_bytes = 0;
    TRY(member->depot->survey(member->depot->context, &member->files, &room_bytes, &capacity->drive_bytes_per_s,
                              error));
    for (uint32_t layer = 0; layer < sizes->layer_count; layer++)
        all_bytes += sizes->expert_count * (sizes->expert_bytes[layer] + PAGE_EXTENT_LIMIT * PART_RANGE_BYTES);
    uint64_t headers_bytes = 2 * BLOCK_BYTES * member->files.file_count;
    capacity->room_share = MIN(1, (double)left_after(room_bytes, headers_bytes) / (double)all_bytes);
    if (capacity->room_share * sizes->expert_count < 1)
        return FAIL(
            error,
            "There is room for %s, too little for one expert of each layer. Make room, or give a larger --to DIR:SIZE.",
            size_text(room_bytes).text);
    return OK;
}

static status make_offer(struct member *member, struct rank_offer *offer, struct error *error)
{
    sluice_model *model = member->model;
    struct drive_spec drives[DRIVE_LIMIT];
    TRY(model_read_options(model, &member->options, drives, error));
    if (!member->depot)
        TRY(holdings_open(member, drives, error));
    drop_dense_matrices(&model->blueprint);
    TRY(weights_lay_out(&model->blueprint, &model->weights, error));
    TRY(model_place(model, &member->options, UINT64_MAX, error));
    holdings_list(member, offer);
    offer->row_count = model->budget.work_limits.row_count;
    TRY(rank_arithmetic(model, &offer->arithmetic, error));
    TRY(rank_measure(model, &offer->capacity, error));
    return member->depot ? survey_depot(member, &offer->capacity, error) : OK;
}

static status open_share(struct member *member, struct error *error)
{
    TRY(receive_model(member, error));
    size_t bytes = offer_bytes(member->model);
    struct rank_offer *offer = calloc(1, bytes);
    status result =
        answer(member, offer ? make_offer(member, offer, error) : FAIL_NO_MEMORY(error), offer, bytes, error);
    free(offer);
    return result;
}

static status settle(struct member *member, struct error *error)
{
    sluice_model *model = member->model;
    size_t count = all_expert_count(model);
    TRY(receive_new(member, &member->cluster->owners, count, error));
    if (member->command.settle.has_prior)
        TRY(receive_new(member, &member->prior, count * sizeof *member->prior, error));
    status result = rank_take_share(model, &member->options, member->command.settle.row_count, error);
    model->keeping.prior = member->prior;
    model->keeping.share = 1;
    return answer(member, result, NULL, 0, error);
}

static void close_share(struct member *member)
{
    sluice_close(member->model);
    free((void *)member->files.files);
    free(member->file_list);
    free(member->prior);
    *member = (struct member){member->cluster, member->path, member->options, .depot = member->depot};
}

/* ---- Working ---- */

static status refuse_command(struct error *error)
{
    return MISUSE(error, "It was started with another command than rank 0. Give every rank the same.");
}

static status load(struct member *member, struct error *error)
{
    sluice_model *model = member->model;
    struct weights *weights = &model->weights;
    size_t bytes = member->command.load.vector_floats * sizeof(float);
    assert(member->command.load.vector_floats == weights->vector_floats);
    weights->vectors = weights->host_vectors = model->backend->ops->allocate(model->backend, bytes);
    if (!weights->vectors)
        return FAIL_NO_MEMORY(error);
    talk_receive(member->cluster, 0, weights->vectors, bytes);
    TRY(talk_wait(member->cluster, ROOT, error));
    return answer(member, member->depot ? refuse_command(error) : model_load_experts(model, error), NULL, 0, error);
}

static status compute(struct member *member, struct error *error)
{
    const struct layer_order *order = &member->command.order;
    sluice_model *model = member->model;
    TRY(labour_receive(member, error));
    status result = labour_compute(member, error);
    size_t bytes = (size_t)order->part_count * model->blueprint.shape.expert_width * sizeof(float);
    if (order->part_count > 0)
        TRY(answer(member, result, model->work.parts, bytes, error));
    if (member->next_layer == model->weights.pages.sizes.layer_count) {
        pager_end_pass(model->pager);
        member->is_in_pass = false;
    }
    return OK;
}

static status fetch(void *context, uint32_t file, uint64_t offset, size_t bytes, uint8_t *blocks, struct error *error)
{
    struct member *member = context;
    assert(bytes <= FETCH_LIMIT_BYTES);
    struct response request = {BUSY, .fetch = {file, (uint32_t)bytes, offset}};
    status result = FAILED;
    talk_send(member->cluster, 0, &request, sizeof request);
    talk_receive(member->cluster, 0, &result, sizeof result);
    TRY(talk_wait(member->cluster, ROOT, error));
    if (result != OK)
        return FAIL(error, "Rank 0 has stopped.");
    talk_receive(member->cluster, 0, blocks, bytes);
    return talk_wait(member->cluster, ROOT, error);
}

static status fill(struct member *member, struct error *error)
{
    const struct depot *depot = member->depot;
    struct block_source source = {fetch, member};
    status result =
        depot ? depot->fill(depot->context, member->model, &member->files, source, error) : refuse_command(error);
    return answer(member, result, NULL, 0, error);
}

/* A pass that rank 0 has left, or that has no rows for the last layer, stays open here until the next. */
static void do_chores(struct member *member)
{
    sluice_model *model = member->model;
    if (!model || model->state != MODEL_LOADED)
        return;
    batch_mind_memory(model);
    if (!member->is_in_pass)
        pager_idle(model->pager);
}

static status await_command(struct member *member, struct error *error)
{
    talk_receive(member->cluster, 0, &member->command, sizeof member->command);
    status result;
    for (uint64_t start_ns = clock_ns(); (result = talk_poll(member->cluster, ROOT, error)) == BUSY;) {
        talk_nap(start_ns);
        if (clock_ns() - member->chores_ns > CHORE_PERIOD_NS) {
            do_chores(member);
            member->chores_ns = clock_ns();
        }
    }
    return result;
}

static status obey(struct member *member, struct error *error)
{
    static status (*const handlers[])(struct member *, struct error *) = {[VERB_OPEN] = open_share,
                                                                          [VERB_SETTLE] = settle,
                                                                          [VERB_LOAD] = load,
                                                                          [VERB_COMPUTE] = compute,
                                                                          [VERB_FILL] = fill};
    for (;;) {
        TRY(await_command(member, error));
        if (member->command.verb == VERB_LEAVE)
            return OK;
        if (member->command.verb == VERB_CLOSE)
            close_share(member);
        else
            TRY(handlers[member->command.verb](member, error));
    }
}

status cluster_attend(sluice_cluster *cluster, const char *path, const sluice_options *options,
                      const struct depot *depot, struct error *error)
{
    struct member member = {cluster, path, *options, .depot = depot};
    member.options.spec = "off"; /* rank 0's affair */
    member.options.draft_path = NULL;
    member.options.draft_tokens = member.options.context_tokens = member.options.parallel = 0;
    member.options.kv = NULL;
    status result = obey(&member, error);
    close_share(&member);
    return result == OK ? OK : talk_break(cluster, error);
}
