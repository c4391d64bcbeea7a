/* A member's part of a layer: the ordinary computing of experts, on rows and choices that came over the link. */
#include <string.h>

#include "engine/blocks/experts.h"
#include "engine/cluster/member.h"
#include "engine/cluster/talk.h"

status labour_receive(struct member *member, struct error *error)
{
    const struct layer_order *order = &member->command.order;
    const struct pass *pass = &member->model->pass;
    const struct shape *shape = pass->shape;
    size_t input_bytes = order->part_count ? (size_t)order->row_count * shape->expert_width * sizeof(float) : 0;
    talk_receive(member->cluster, 0, member->cluster->choices,
                 order_routed_rows(order) * shape->top_k * sizeof(uint32_t));
    talk_receive(member->cluster, 0, pass->work->expert_input.rows[FORM_F32], input_bytes);
    return talk_wait(member->cluster, ROOT, error);
}

/* Rank 0 may leave a pass between any two layers, for another or for good. */
static void follow_passes(struct member *member, const struct layer_order *order)
{
    struct pager *pager = member->model->pager;
    bool goes_on = member->is_in_pass && order->layer == member->next_layer && order->batch_rows == member->batch_rows;
    if (member->is_in_pass && !goes_on)
        pager_end_pass(pager);
    if (!goes_on)
        pager_begin_pass(pager, order->batch_rows);
    member->is_in_pass = true;
    member->batch_rows = order->batch_rows;
    member->next_layer = order->layer + (order->row_count > 0);
}

static void take_choices(struct pass *pass, const uint32_t *choices)
{
    for (size_t i = 0; i < (size_t)pass->row_count * pass->shape->top_k; i++) {
        pass->work->host.choices[i] = choices[i] & ~CHOICE_DROPPED;
        pass->work->host.shares[i].weight = choices[i] & CHOICE_DROPPED ? 0 : 1;
    }
}

static void take_guesses(const struct member *member, const struct layer_order *order)
{
    const struct pass *pass = &member->model->pass;
    const uint32_t *guesses = member->cluster->choices + (size_t)order->row_count * pass->shape->top_k;
    for (const struct guess *guess = order->guesses; guess < order->guesses + order->guess_count; guess++) {
        pager_guess(pass->pager, *guess, guesses);
        guesses += (size_t)guess->token_count * pass->shape->top_k;
    }
}

/* Parts lie by processor first, of which rank 0 knows nothing. The spent input serves to swap through. */
static void sort_parts(const struct experts *experts, uint32_t routed_layer)
{
    const struct pass *pass = experts->pass;
    struct workspace *work = pass->work;
    uint32_t *places = work->host.picks, count = 0;
    for (uint32_t expert = 0; expert < pass->shape->expert_count; expert++) {
        struct part_run group = work->host.groups[expert];
        for (uint32_t i = 0; i < group.part_count && !expert_is_foreign(&pass->weights->pages, routed_layer, expert);
             i++)
            places[group.first_part + i] = count++;
    }
    size_t width = pass->shape->expert_width, bytes = width * sizeof(float);
    void *spare = work->expert_input.rows[FORM_F32];
    for (uint32_t part = 0; part < count; part++) {
        for (uint32_t place; (place = places[part]) != part; places[part] = places[place], places[place] = place) {
            memcpy(spare, work->parts + place * width, bytes);
            memcpy(work->parts + place * width, work->parts + part * width, bytes);
            memcpy(work->parts + part * width, spare, bytes);
        }
    }
}

static status compute_rows(struct member *member, const struct layer_order *order, struct error *error)
{
    struct pass *pass = &member->model->pass;
    struct experts experts = {pass, pass->shape->dense_layer_count + order->layer, &pass->work->expert_input,
                              .share_count = pass->shape->top_k};
    pass->row_count = order->row_count;
    take_choices(pass, member->cluster->choices);
    experts_anticipate(&experts);
    pager_request_experts(pass->pager, order->layer, pass->work->host.choices, pass->row_count);
    status result = experts_start(&experts, error);
    if (result == OK) {
        take_guesses(member, order);
        result = experts_compute(&experts, error);
    }
    if (result != OK) {
        pager_abandon(pass->pager);
        return result;
    }
    TRY(experts_gather(&experts, error));
    sort_parts(&experts, order->layer);
    return OK;
}

status labour_compute(struct member *member, struct error *error)
{
    const struct layer_order *order = &member->command.order;
    struct pager *pager = member->model->pager;
    follow_passes(member, order);
    if (order->row_count == 0) {
        take_guesses(member, order);
        return OK;
    }
    TRY(compute_rows(member, order, error));
    for (uint32_t reach = 1; reach <= REACH_LIMIT; reach++) {
        struct guess guess = {order->layer, order->row_count, reach, false};
        member->answer.wants_guess[reach - 1] = pager_wants_guess(pager, guess, order->router_bytes);
    }
    return OK;
}
