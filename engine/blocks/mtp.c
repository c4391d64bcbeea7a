/* The two ends of an MTP head. Between them it is a layer of its family. */
#include <string.h>

#include "engine/blocks/blocks.h"
#include "engine/blocks/project.h"

status mtp_join(struct pass *pass, struct error *error)
{
    const struct shape *shape = pass->shape;
    struct backend *backend = pass->backend;
    struct workspace *work = pass->work;
    uint32_t width = shape->width, stream_count = MAX(shape->streams.count, 1), count = pass->row_count * stream_count;
    float *next = work->mtp.next.rows[FORM_F32], *hidden = work->mtp.hidden.rows[FORM_F32];
    float *start = shape->streams.count ? work->streams.values : work->residual;

    normalize(pass, 0, ROLE_NEXT_NORM, work->residual, work->residual);
    for (size_t stream = 0; stream < stream_count; stream++)
        copy_rows(pass, next + stream * width, stream_count * width, work->residual, width, pass->row_count, width);
    backend->ops->norm(backend, hidden, pass->hidden_states, weights_vector(pass->weights, ROLE_HIDDEN_NORM, 0), count,
                       width, shape->norm_epsilon);

    float *both = work->mtp.both.rows[FORM_F32];
    if (weights_have(pass->weights, ROLE_JOIN, 0)) {
        copy_rows(pass, both, 2 * width, next, width, count, width);
        copy_rows(pass, both + width, 2 * width, hidden, width, count, width);
        return project(pass, 0, &work->mtp.both, count, TO({ROLE_JOIN, start}), error);
    }
    TRY(project(pass, 0, &work->mtp.next, count, TO({ROLE_JOIN_NEXT, start}), error));
    TRY(project(pass, 0, &work->mtp.hidden, count, TO({ROLE_JOIN_HIDDEN, both}), error));
    backend->ops->add(backend, start, both, 1, (size_t)count * width);
    return OK;
}

/* It borrows buffers of the model's that hold nothing between layers. */
status mtp_logits(struct pass *pass, struct error *error)
{
    struct backend *home = pass->body->backend;
    struct workspace *borrowed = pass->body->work;
    size_t row_bytes = pass->shape->width * sizeof(float);
    memcpy(borrowed->host.residual, pass->work->normed.rows[FORM_F32], row_bytes);
    home->ops->upload(home, borrowed->normed.rows[FORM_F32], borrowed->host.residual, row_bytes);

    pager_begin_pass(pass->body->pager, 1);
    status result = project(pass->body, 0, &borrowed->normed, 1, TO({ROLE_OUTPUT, borrowed->logits}), error);
    if (result == OK)
        result = home->ops->download(home, pass->work->logits, borrowed->logits,
                                     pass->shape->vocabulary_size * sizeof(float), error);
    pager_end_pass(pass->body->pager);
    return result;
}
