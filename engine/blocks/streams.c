/* Layers with several residual streams. What a block takes of them goes to the workspace's `residual`, as does what the
 * output takes after the last layer. */
#include "engine/blocks/blocks.h"
#include "engine/blocks/project.h"

static float *stream_numbered(const struct pass *pass, size_t number)
{
    return pass->work->streams.values + number * pass->shape->width;
}

static uint32_t all_width(const struct pass *pass)
{
    return pass->shape->streams.count * pass->shape->width;
}

static void set_stream(struct pass *pass, uint32_t number, const float *rows)
{
    uint32_t width = pass->shape->width;
    copy_rows(pass, stream_numbered(pass, number), all_width(pass), rows, width, pass->row_count, width);
}

/* The caller has made the workspace's logits, and says how they count. */
static void draw_from_streams(struct pass *pass, struct stream_weighing weighing)
{
    struct backend *backend = pass->backend;
    struct workspace *work = pass->work;
    weighing.inward = work->streams.inward;
    weighing.logits = work->streams.logits;
    weighing.row_count = pass->row_count;
    weighing.stream_count = pass->shape->streams.count;
    backend->ops->weigh_streams(backend, &weighing);
    backend->ops->mix(backend, &(struct mixture){work->residual, work->streams.values, weighing.inward, pass->row_count,
                                                 weighing.live_count, pass->shape->width});
}

static bool is_last(const struct pass *pass, uint32_t layer)
{
    return layer + 1 == pass->shape->layer_count;
}

/* ---- Streams that pile up ---- */

/* Streams that have yet to begin are scored too, to no effect; that costs less than leaving them out. */
static void draw_by_probe(struct pass *pass, uint32_t layer, enum role first_role, uint32_t live_count)
{
    const struct shape *shape = pass->shape;
    struct backend *backend = pass->backend;
    struct workspace *work = pass->work;
    struct input normed = input_as(work->streams.normed, shape->width);
    normed.row_count = pass->row_count * shape->streams.count;
    backend->ops->norm(backend, normed.rows[FORM_F32], work->streams.values,
                       weights_vector(pass->weights, first_role + STREAM_NORM, layer), normed.row_count, shape->width,
                       shape->norm_epsilon);
    struct product scoring = {
        .weights = {weights_vector(pass->weights, first_role + STREAM_PROBE, layer), TYPE_F32, 1, shape->width,
                    .row_bytes = shape->width * sizeof(float)},
        .input = normed,
        .token_count = normed.row_count,
        .output = work->streams.logits,
        .output_stride = 1,
    };
    backend->ops->multiply(backend, &scoring, 1);
    draw_from_streams(pass, (struct stream_weighing){.live_count = live_count});
}

static void add_to_stream(struct pass *pass, uint32_t number)
{
    struct workspace *work = pass->work;
    uint32_t width = pass->shape->width;
    copy_rows(pass, work->residual, width, stream_numbered(pass, number), all_width(pass), pass->row_count, width);
    accumulate(pass, work->residual, work->update, 1);
    set_stream(pass, number, work->residual);
}

static void begin_streams(struct pass *pass)
{
    for (uint32_t number = 0; number < pass->shape->streams.count; number++)
        set_stream(pass, number, pass->work->residual);
}

status piling_layer(struct pass *pass, uint32_t layer, struct error *error)
{
    uint32_t period = pass->shape->streams.period, top = layer / period + 1;
    bool opens_stream = layer % period == 0;
    if (layer == 0)
        begin_streams(pass);
    else
        draw_by_probe(pass, layer, ROLE_MIXER_STREAM_NORM, top + !opens_stream);
    TRY(mixer_block(pass, layer, error));
    if (opens_stream)
        set_stream(pass, top, pass->work->update);
    else
        add_to_stream(pass, top);
    if (!pass_reaches_ffn(pass))
        return OK;

    draw_by_probe(pass, layer, ROLE_FFN_STREAM_NORM, top + 1);
    TRY(feed_forward(pass, layer, error));
    add_to_stream(pass, top);
    if (is_last(pass, layer))
        draw_by_probe(pass, 0, ROLE_LAST_STREAM_NORM, top + 1);
    return OK;
}

/* ---- Streams that mingle ---- */

static status draw_by_rater(struct pass *pass, uint32_t layer, enum role first_role, struct error *error)
{
    const struct shape *shape = pass->shape;
    struct workspace *work = pass->work;
    const struct input *normed = &work->streams.normed;
    pass->backend->ops->norm(pass->backend, normed->rows[FORM_F32], work->streams.values, NULL, pass->row_count,
                             normed->width, shape->norm_epsilon);
    TRY(project(pass, layer, normed, pass->row_count, TO({first_role + STREAM_RATER, work->streams.logits}), error));
    struct stream_weighing weighing = {
        .outward = first_role == ROLE_LAST_STREAM_NORM ? NULL : work->streams.outward,
        .biases = weights_vector(pass->weights, first_role + STREAM_BIASES, layer),
        .scales = weights_vector(pass->weights, first_role + STREAM_SCALES, layer),
        .live_count = shape->streams.count,
        .round_count = shape->streams.round_count,
        .epsilon = shape->streams.epsilon,
    };
    draw_from_streams(pass, weighing);
    return OK;
}

static void mingle(struct pass *pass)
{
    struct backend *backend = pass->backend;
    struct workspace *work = pass->work;
    uint32_t count = pass->shape->streams.count, rows = pass->row_count * count;
    size_t row_bytes = pass->shape->width * sizeof(float);
    float *mingled = work->streams.normed.rows[FORM_F32];
    backend->ops->copy(backend, stream_numbered(pass, rows), work->update, pass->row_count * row_bytes);
    backend->ops->mix(backend, &(struct mixture){mingled, work->streams.values, work->streams.outward, rows, count + 1,
                                                 pass->shape->width});
    copy_rows(pass, work->streams.values, all_width(pass), mingled, all_width(pass), pass->row_count, all_width(pass));
}

status mingling_layer(struct pass *pass, uint32_t layer, struct error *error)
{
    if (layer == 0 && !pass->shape->is_mtp)
        begin_streams(pass);
    TRY(draw_by_rater(pass, layer, ROLE_MIXER_STREAM_NORM, error));
    TRY(mixer_block(pass, layer, error));
    mingle(pass);
    if (!pass_reaches_ffn(pass))
        return OK;

    TRY(draw_by_rater(pass, layer, ROLE_FFN_STREAM_NORM, error));
    TRY(feed_forward(pass, layer, error));
    mingle(pass);
    return is_last(pass, layer) ? draw_by_rater(pass, 0, ROLE_LAST_STREAM_NORM, error) : OK;
}
