#include "tests/support/fake_card.h"

#include <criterion/criterion.h>
#include <stdio.h>
#include <xxhash.h>

#include "engine/rates.h"

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */
__typeof__(cuda_backend_open) __wrap_cuda_backend_open;
__typeof__(cuda_card_count) __wrap_cuda_card_count;
__typeof__(cpu_backend_open) __wrap_cpu_backend_open, __real_cpu_backend_open;
__typeof__(time_card) __wrap_time_card, __real_time_card;
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

enum { BLOCK_LIMIT = 16, COPY_LIMIT = 8192, POISON = 0xff, CONTEXT_ALIGNMENT = 16 };

struct fake_card fake_cards[FAKE_CARD_COUNT];
uint64_t fake_cpu_product_count;

/* A mark has no bytes. */
struct late_copy {
    void *to;
    const void *from;
    size_t bytes;
    uint64_t hash;
};

struct copy_queue {
    struct late_copy items[COPY_LIMIT];
    size_t first, count;
};

static struct state {
    struct backend *backend;
    struct block {
        uint8_t *memory;
        size_t bytes;
    } blocks[BLOCK_LIMIT];
    struct copy_queue uploads, downloads, sends;
    uint64_t poll_count;
} states[FAKE_CARD_COUNT];

static struct backend_ops real_ops, cpu_ops, card_ops;

/* FAKE_CARD_COUNT for the host. */
static unsigned number_of(const struct backend *backend)
{
    unsigned number = 0;
    while (number < FAKE_CARD_COUNT && states[number].backend != backend)
        number++;
    return number;
}

static unsigned owner_of(const void *address, size_t bytes)
{
    for (unsigned number = 0; number < FAKE_CARD_COUNT; number++)
        for (const struct block *block = states[number].blocks; block < states[number].blocks + BLOCK_LIMIT; block++)
            if ((uintptr_t)address - (uintptr_t)block->memory < block->bytes &&
                (uintptr_t)address + bytes <= (uintptr_t)block->memory + block->bytes)
                return number;
    return FAKE_CARD_COUNT;
}

static void check_owner(const struct backend *backend, const void *address, size_t bytes)
{
    if (address && bytes > 0 && owner_of(address, bytes) != number_of(backend))
        cr_assert_fail("Processor %u was given memory of %u", number_of(backend), owner_of(address, bytes));
}

static void check_copy(const struct backend *backend, const void *own, const void *host, size_t bytes)
{
    check_owner(backend, own, bytes);
    if (bytes > 0 && owner_of(host, bytes) != FAKE_CARD_COUNT)
        cr_assert_fail("A card's memory was given as the host's");
}

static void push(struct copy_queue *queue, struct late_copy copy)
{
    if (queue->count == COPY_LIMIT)
        cr_assert_fail("Too many copies are queued");
    queue->items[(queue->first + queue->count++) % COPY_LIMIT] = copy;
}

static struct late_copy pop(struct copy_queue *queue)
{
    queue->count--;
    return queue->items[queue->first++ % COPY_LIMIT];
}

static void multiply(struct backend *backend, const struct product *products, size_t count)
{
    for (const struct product *p = products; p < products + count; p++) {
        const void *addresses[] = {p->weights.data,
                                   p->gate.data,
                                   p->weights.scales.data,
                                   p->weights.scales.factor,
                                   p->input.rows[0],
                                   p->picks,
                                   p->output,
                                   p->bias,
                                   p->gate_bias};
        for (size_t i = 0; i < COUNT_OF(addresses); i++)
            check_owner(backend, addresses[i], 1);
    }
    unsigned number = number_of(backend);
    *(number < FAKE_CARD_COUNT ? &fake_cards[number].product_count : &fake_cpu_product_count) += count;
    real_ops.multiply(backend, products, count);
}

/* The CPU would take the context at any address, where a real card faults. */
static void check_context(const struct backend *backend, const void *address)
{
    check_owner(backend, address, 1);
    if ((uintptr_t)address % CONTEXT_ALIGNMENT != 0)
        cr_assert_fail("A card was given context at %p, which is misaligned", address);
}

static void attend(struct backend *backend, const struct attention *attention)
{
    for (const struct row_place *place = attention->places; place < attention->places + attention->row_count; place++)
        check_context(backend, attention->window
                                   ? attention->ring
                                   : attention->blocks[place->first_block + place->position / KV_BLOCK_POSITIONS] +
                                         attention->layer_offset);
    real_ops.attend(backend, attention);
}

static void recur(struct backend *backend, const struct recurrence *recurrence)
{
    check_context(backend, recurrence->to);
    real_ops.recur(backend, recurrence);
}

static void *allocate(struct backend *backend, size_t bytes)
{
    struct fake_card *card = &fake_cards[number_of(backend)];
    struct block *block = states[number_of(backend)].blocks;
    if (card->allocated_bytes + bytes > card->free_bytes)
        return NULL;
    while (block->memory)
        block++;
    *block = (struct block){real_ops.allocate(backend, bytes), bytes};
    card->allocated_bytes += bytes;
    card->most_allocated_bytes = MAX(card->most_allocated_bytes, card->allocated_bytes);
    card->allocation_count++;
    return block->memory;
}

static void release(struct backend *backend, void *memory)
{
    struct state *state = &states[number_of(backend)];
    for (struct block *block = state->blocks; memory && block < state->blocks + BLOCK_LIMIT; block++) {
        if (block->memory == memory) {
            fake_cards[number_of(backend)].allocated_bytes -= block->bytes;
            *block = (struct block){0};
        }
    }
    real_ops.release(backend, memory);
}

static void upload(struct backend *backend, void *to, const void *host, size_t bytes)
{
    check_copy(backend, to, host, bytes);
    real_ops.upload(backend, to, host, bytes);
    push(&states[number_of(backend)].uploads, (struct late_copy){to, host, bytes, XXH3_64bits(host, bytes)});
}

static void queue_download(struct backend *backend, void *host, const void *from, size_t bytes)
{
    check_copy(backend, from, host, bytes);
    struct state *state = &states[number_of(backend)];
    for (size_t i = 0; i < state->uploads.count; i++) { /* the queue's order protects those from this */
        struct late_copy *earlier = &state->uploads.items[(state->uploads.first + i) % COPY_LIMIT];
        if ((uintptr_t)earlier->from < (uintptr_t)host + bytes &&
            (uintptr_t)host < (uintptr_t)earlier->from + earlier->bytes)
            *earlier = (struct late_copy){.from = "", .hash = XXH3_64bits("", 0)};
    }
    void *held = memcpy(malloc(bytes + 1), from, bytes);
    push(&state->downloads, (struct late_copy){memset(host, POISON, bytes), held, bytes, 0});
}

static status report(struct backend *backend, struct error *error)
{
    unsigned *left = &fake_cards[number_of(backend)].waits_until_failure;
    *left -= *left > 1;
    return *left == 1 ? FAIL(error, "The GPU fell off the bus.") : OK;
}

static status wait_for_all(struct backend *backend, struct error *error)
{
    struct state *state = &states[number_of(backend)];
    fake_cards[number_of(backend)].wait_count++;
    while (state->uploads.count > 0) {
        struct late_copy copy = pop(&state->uploads);
        if (XXH3_64bits(copy.from, copy.bytes) != copy.hash)
            cr_assert_fail("%zu bytes changed while they were being uploaded", copy.bytes);
    }
    status result = report(backend, error);
    while (state->downloads.count > 0) {
        struct late_copy copy = pop(&state->downloads);
        if (result == OK)
            memcpy(copy.to, copy.from, copy.bytes);
        free((void *)copy.from);
    }
    return result;
}

static status download(struct backend *backend, void *host, const void *from, size_t bytes, struct error *error)
{
    queue_download(backend, host, from, bytes);
    return wait_for_all(backend, error);
}

static void send(struct backend *backend, void *to, const void *host, size_t bytes)
{
    check_copy(backend, to, host, bytes);
    fake_cards[number_of(backend)].sent_bytes += bytes;
    push(&states[number_of(backend)].sends, (struct late_copy){memset(to, POISON, bytes), host, bytes, 0});
}

static void mark(struct backend *backend)
{
    push(&states[number_of(backend)].sends, (struct late_copy){0});
}

static status reach_mark(struct backend *backend, bool wait, bool *is_reached, struct error *error)
{
    struct state *state = &states[number_of(backend)];
    *is_reached = wait || scramble(state->poll_count++) % 2;
    if (*is_reached && report(backend, error) != OK) {
        state->sends.count = 0;
        return FAILED;
    }
    for (struct late_copy copy; *is_reached && (copy = pop(&state->sends)).to;)
        memcpy(copy.to, copy.from, copy.bytes);
    return OK;
}

static bool pin_host(struct backend *backend, void *host, size_t bytes)
{
    (void)backend, (void)host, (void)bytes;
    return true;
}

static void unpin_host(struct backend *backend, void *host)
{
    (void)backend, (void)host;
}

static void destroy(struct backend *backend)
{
    unsigned number = number_of(backend);
    cr_assert_eq(fake_cards[number].allocated_bytes, 0, "A card was closed with memory still taken");
    cr_assert_eq(states[number].sends.count + states[number].downloads.count, 0, "A card was closed in mid-copy");
    states[number].backend = NULL;
    states[number].uploads.count = 0;
    backend->ops = &real_ops;
    real_ops.destroy(backend);
}

static void learn_ops(const struct backend *cpu)
{
    real_ops = cpu_ops = card_ops = *cpu->ops;
    cpu_ops.multiply = card_ops.multiply = multiply;
    card_ops.attend = attend;
    card_ops.recur = recur;
    card_ops.destroy = destroy;
    card_ops.allocate = allocate;
    card_ops.release = release;
    card_ops.upload = upload;
    card_ops.queue_download = queue_download;
    card_ops.download = download;
    card_ops.wait = wait_for_all;
    card_ops.pin_host = pin_host;
    card_ops.unpin_host = unpin_host;
    card_ops.send = send;
    card_ops.mark = mark;
    card_ops.reach_mark = reach_mark;
}

void fake_cards_reset(void)
{
    fake_cpu_product_count = 0;
    for (unsigned number = 0; number < FAKE_CARD_COUNT; number++)
        fake_cards[number] = (struct fake_card){.free_bytes = GIB};
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
status __wrap_cpu_backend_open(const char *isa, unsigned thread_count, struct numa_choice numa,
                               struct backend **backend, struct error *error)
{
    TRY(__real_cpu_backend_open(isa, thread_count, numa, backend, error));
    learn_ops(*backend);
    (*backend)->ops = &cpu_ops;
    return OK;
}

status __wrap_cuda_backend_open(unsigned number, struct backend **backend, struct error *error)
{
    if (number >= FAKE_CARD_COUNT || fake_cards[number].free_bytes == 0)
        return FAIL(error, "There is no GPU %u.", number);
    TRY(__real_cpu_backend_open(NULL, 1, (struct numa_choice){0}, backend, error));
    learn_ops(*backend);
    struct backend *card = states[number].backend = *backend;
    card->ops = &card_ops;
    card->types &= ~fake_cards[number].lacking_types;
    card->is_untried = fake_cards[number].is_untried;
    card->device_bytes = fake_cards[number].free_bytes;
    card->driver_bytes = fake_cards[number].driver_bytes;
    snprintf(card->name, sizeof card->name, "fake card %u", number);
    return OK;
}

unsigned __wrap_cuda_card_count(void)
{
    return FAKE_CARD_COUNT;
}

status __wrap_time_card(const sluice_model *model, struct backend *card, uint64_t ram_bytes, uint64_t vram_bytes,
                        struct split_rates *rates, struct error *error)
{
    const struct fake_card *fake = &fake_cards[number_of(card)];
    if (fake->is_timed)
        return __real_time_card(model, card, ram_bytes, vram_bytes, rates, error);
    *rates = (struct split_rates){
        .cpu = {1 / 40e9, 1 / 200e9}, .card = {fake->is_slow ? 1 / 15e9 : 1 / 400e9, 1 / 4000e9}, .bus_s = 1 / 25e9};
    return OK;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
