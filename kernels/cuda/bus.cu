/* Copies weights to the card beside its operations. */
#include <assert.h>

#include "kernels/cuda/card.cuh"

void cuda_open_bus(card *card)
{
    keep(card, cudaStreamCreateWithFlags(&card->bus.stream, cudaStreamNonBlocking));
    keep(card, cudaEventCreateWithFlags(&card->bus.gate, cudaEventDisableTiming));
    for (cudaEvent_t &mark : card->bus.marks)
        keep(card, cudaEventCreateWithFlags(&mark, cudaEventDisableTiming));
}

void cuda_close_bus(card *card)
{
    if (card->bus.stream) {
        cudaStreamSynchronize(card->bus.stream);
        cudaStreamDestroy(card->bus.stream);
    }
    if (card->bus.gate)
        cudaEventDestroy(card->bus.gate);
    for (cudaEvent_t mark : card->bus.marks)
        if (mark)
            cudaEventDestroy(mark);
}

void cuda_send(backend *backend, void *to, const void *host, size_t bytes)
{
    card *card = enter(backend);
    if (card->bus.is_behind) {
        keep(card, cudaEventRecord(card->bus.gate, queue_of(card)));
        keep(card, cudaStreamWaitEvent(card->bus.stream, card->bus.gate, 0));
        card->bus.is_behind = false;
    }
    keep(card, cudaMemcpyAsync(to, host, bytes, cudaMemcpyHostToDevice, card->bus.stream));
}

void cuda_mark(backend *backend)
{
    card *card = enter(backend);
    assert(card->bus.mark_count < SEND_MARK_LIMIT);
    cudaEvent_t mark = card->bus.marks[(card->bus.first_mark + card->bus.mark_count++) % SEND_MARK_LIMIT];
    keep(card, cudaEventRecord(mark, card->bus.stream));
}

/* A failure that was kept may be a copy's, so no mark counts as reached after one. */
status cuda_reach_mark(backend *backend, bool wait, bool *is_reached, error *error)
{
    card *card = enter(backend);
    assert(card->bus.mark_count > 0);
    cudaEvent_t mark = card->bus.marks[card->bus.first_mark];
    cudaError_t result = wait ? cudaEventSynchronize(mark) : cudaEventQuery(mark);
    keep(card, result == cudaErrorNotReady ? cudaSuccess : result);
    *is_reached = result == cudaSuccess && card->failure == cudaSuccess;
    if (*is_reached) {
        card->bus.first_mark = (card->bus.first_mark + 1) % SEND_MARK_LIMIT;
        card->bus.mark_count--;
    } else if (card->failure != cudaSuccess) {
        cudaStreamSynchronize(card->bus.stream);
        card->bus.mark_count = 0;
    }
    return cuda_report(card, error);
}
