/* Times the CUDA back end through the operation table, on synthetic weights of Qwen3-30B-A3B's shapes, and on
 * the delta rule of Kimi-K3 and the indexer of GLM-5.2. Each figure is
 * the median of several runs of queued calls, by the host's clock. Calls rotate through more memory than a card caches.
 */
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "io/clock.h"
#include "io/units.h"
#include "kernels/ops.h"

enum { WIDTH = 2048, HIDDEN_WIDTH = 768, EXPERTS = 8, TOKEN_LIMIT = 512, HEADS = 32, KV_HEADS = 4, HEAD_SIZE = 128 };
enum { RUNS = 5, CALLS = 32, POOL_BYTES = 1024 * MIB, STAGE_BYTES = 16 * MIB, BLOCK_LIMIT = 512 };
enum { INDEX_SIZE = 128, INDEX_BLOCK_LIMIT = MIB / KV_BLOCK_POSITIONS };

struct bench {
    struct backend *card;
    const struct backend_ops *ops;
    uint8_t *pool; /* random bytes, finite as any type; it serves as weights, activations and KV */
    size_t used_bytes;
    uint8_t *stage; /* in host memory */
    float *output;
    struct input input;
    struct row_place *places;
    uint8_t **blocks;
};

/* What one call does. Each function reads the fields that concern it. */
struct load {
    enum weight_type type;
    uint32_t matrix_count, row_count, width, token_count;
    bool gated;
};

typedef void call(struct bench *bench, struct load load);

static void need(status result, const struct error *error)
{
    if (result != OK) {
        fprintf(stderr, "%s\n", error->message);
        exit(1);
    }
}

static void finish(struct backend *card)
{
    struct error error;
    need(card->ops->wait(card, &error), &error);
}

static int compare_seconds(const void *left, const void *right)
{
    return (*(const double *)left > *(const double *)right) - (*(const double *)left < *(const double *)right);
}

static double seconds_for(struct bench *bench, call *queue, struct load load)
{
    double seconds[RUNS];
    for (int run = 0; run < RUNS; run++) {
        uint64_t start_ns = clock_ns();
        for (int i = 0; i < CALLS; i++)
            queue(bench, load);
        finish(bench->card);
        seconds[run] = seconds_since(start_ns) / CALLS;
    }
    qsort(seconds, RUNS, sizeof *seconds, compare_seconds);
    return seconds[RUNS / 2];
}

static struct matrix next_matrix(struct bench *bench, struct load load)
{
    size_t row_bytes = type_bytes(load.type, load.width), bytes = align_up(load.row_count * row_bytes, 256);
    bench->used_bytes = bench->used_bytes + bytes > POOL_BYTES ? bytes : bench->used_bytes + bytes;
    return (struct matrix){bench->pool + bench->used_bytes - bytes, load.type, load.row_count, load.width,
                           .row_bytes = row_bytes};
}

static struct input input_of(const struct bench *bench, struct load load)
{
    struct input input = bench->input;
    input.row_count = load.token_count;
    input.width = load.width;
    return input;
}

static void queue_quantize(struct bench *bench, struct load load)
{
    struct input input = input_of(bench, load);
    bench->ops->quantize(bench->card, &input, 1);
}

static void queue_products(struct bench *bench, struct load load)
{
    struct product products[EXPERTS] = {0};
    for (uint32_t i = 0; i < load.matrix_count; i++) {
        products[i].weights = next_matrix(bench, load);
        if (load.gated)
            products[i].gate = next_matrix(bench, load);
        products[i].input = input_of(bench, load);
        products[i].token_count = load.token_count;
        products[i].output = bench->output + (size_t)i * load.token_count * load.row_count;
        products[i].output_stride = load.row_count;
    }
    bench->ops->multiply(bench->card, products, load.matrix_count);
}

static void time_products(struct bench *bench, const char *name, struct load load)
{
    printf("%-28s", name);
    queue_quantize(bench, load);
    for (load.type = 0; load.type < GGUF_TYPE_COUNT; load.type++) {
        if (!backend_has_type(bench->card, load.type))
            continue;
        uint64_t weight_count = (uint64_t)load.matrix_count * load.row_count * load.width * (1 + load.gated);
        double work = load.token_count < 8 ? (double)type_bytes(load.type, weight_count) * 1e-9
                                           : 2e-12 * (double)weight_count * load.token_count;
        printf(" %7.1f", work / seconds_for(bench, queue_products, load));
    }
    puts(load.token_count < 8 ? "  GB/s" : "  Top/s");
}

static void queue_norm(struct bench *bench, struct load load)
{
    const float *values = bench->input.rows[FORM_F32];
    bench->ops->norm(bench->card, bench->output, values, values, load.token_count, load.width, 1e-6f);
}

static void queue_attention(struct bench *bench, struct load load)
{
    const float *values = bench->input.rows[FORM_F32];
    size_t layer_bytes = KV_HEADS * kv_head_bytes(KV_F16, HEAD_SIZE),
           layer_count = POOL_BYTES / BLOCK_LIMIT / layer_bytes;
    bench->used_bytes += 256;
    struct attention attention = {
        .output = bench->output,
        .queries = values,
        .keys = values,
        .values = values,
        .places = bench->places,
        .blocks = bench->blocks,
        .layer_offset = bench->used_bytes / 256 % layer_count * layer_bytes,
        .row_count = load.token_count,
        .head_count = HEADS,
        .kv_head_count = KV_HEADS,
        .head_size = HEAD_SIZE,
        .score_scale = 0.09f,
    };
    bench->ops->attend(bench->card, &attention);
}

static void place_rows(struct bench *bench, uint32_t past, size_t block_bytes)
{
    static struct row_place places[TOKEN_LIMIT];
    static uint8_t *blocks[INDEX_BLOCK_LIMIT];
    for (uint32_t t = 0; t < TOKEN_LIMIT; t++)
        places[t] = (struct row_place){past + t, 0};
    for (size_t b = 0; b < COUNT_OF(blocks); b++)
        blocks[b] = bench->pool + b * block_bytes % POOL_BYTES;
    bench->ops->upload(bench->card, bench->places, places, sizeof places);
    bench->ops->upload(bench->card, bench->blocks, blocks, sizeof blocks);
    finish(bench->card);
}

static void time_attention(struct bench *bench, uint32_t past, uint32_t token_count)
{
    place_rows(bench, past, POOL_BYTES / BLOCK_LIMIT);
    printf("attention, %3u after %5u   %7.1f us\n", token_count, past,
           1e6 * seconds_for(bench, queue_attention, (struct load){.token_count = token_count}));
}

static void queue_recurrence(struct bench *bench, struct load load)
{
    static const struct delta_heads heads = {96, 96, 128, .decay_floor = -5};
    const float *values = (const float *)bench->pool;
    uint8_t *states = bench->pool + POOL_BYTES / 2;
    size_t state_bytes = delta_state_bytes(heads);
    bench->used_bytes = (bench->used_bytes / state_bytes + 1) % (POOL_BYTES / 2 / state_bytes) * state_bytes;
    struct recurrence recurrence = {
        .output = (float *)(bench->pool + POOL_BYTES / 8),
        .inputs = values,
        .scratch = (float *)(bench->pool + POOL_BYTES / 4),
        .decays = values,
        .strengths = values,
        .taps = values,
        .rates = values,
        .decay_biases = values,
        .from = states + bench->used_bytes,
        .to = states + bench->used_bytes,
        .row_count = load.token_count,
        .heads = heads,
    };
    bench->ops->recur(bench->card, &recurrence);
}

/* The width is the number of entries. */
static void queue_choice(struct bench *bench, struct load load)
{
    const float *values = bench->input.rows[FORM_F32];
    struct choosing choosing = {
        .entries = {bench->blocks, .ratio = 1, INDEX_SIZE, KV_F16},
        .chosen = bench->input.rows[FORM_Q32],
        .keys = values,
        .queries = values,
        .weights = values,
        .scores = bench->output,
        .places = bench->places,
        .score_stride = load.width,
        .row_count = load.token_count,
        .head_count = 32,
        .limit = 2048,
    };
    bench->ops->choose_entries(bench->card, &choosing);
}

static void time_choice(struct bench *bench, uint32_t entry_count, uint32_t token_count)
{
    place_rows(bench, entry_count - token_count, entries_bytes(KV_F16, INDEX_SIZE, 1));
    printf("choosing, %3u among %7u  %7.1f us\n", token_count, entry_count,
           1e6 * seconds_for(bench, queue_choice, (struct load){.width = entry_count, .token_count = token_count}));
}

static void queue_upload(struct bench *bench, struct load load)
{
    (void)load;
    bench->ops->upload(bench->card, bench->pool, bench->stage, STAGE_BYTES);
}

static void download(struct bench *bench, struct load load)
{
    (void)load;
    struct error error;
    need(bench->ops->download(bench->card, bench->stage, bench->pool, STAGE_BYTES, &error), &error);
}

static void time_transfer(struct bench *bench, const char *name, call *transfer)
{
    printf("%-28s %7.1f GB/s\n", name, 1e-9 * STAGE_BYTES / seconds_for(bench, transfer, (struct load){0}));
}

static void time_all(struct bench *bench)
{
    printf("%-28s", bench->card->name);
    for (enum weight_type type = 0; type < GGUF_TYPE_COUNT; type++)
        if (backend_has_type(bench->card, type))
            printf(" %7s", type_infos[type].name);
    putchar('\n');
    time_products(bench, "8 gates and ups, 1 token", (struct load){0, EXPERTS, HIDDEN_WIDTH, WIDTH, 1, true});
    time_products(bench, "8 downs, 1 token", (struct load){0, EXPERTS, WIDTH, HIDDEN_WIDTH, 1, false});
    time_products(bench, "2048 x 4096, 1 token", (struct load){0, 1, WIDTH, 2 * WIDTH, 1, false});
    time_products(bench, "65536 x 2048, 1 token", (struct load){0, 1, 65536, WIDTH, 1, false});
    time_products(bench, "8 gates and ups, 4 tokens", (struct load){0, EXPERTS, HIDDEN_WIDTH, WIDTH, 4, true});
    time_products(bench, "8 gates and ups, 5 tokens", (struct load){0, EXPERTS, HIDDEN_WIDTH, WIDTH, 5, true});
    time_products(bench, "8 downs, 32 tokens", (struct load){0, EXPERTS, WIDTH, HIDDEN_WIDTH, 32, false});
    time_products(bench, "4096 x 2048, 512 tokens", (struct load){0, 1, 2 * WIDTH, WIDTH, TOKEN_LIMIT, false});

    struct load row = {.width = WIDTH, .token_count = 1};
    printf("%-28s %7.1f us\n", "norm, 1 token", 1e6 * seconds_for(bench, queue_norm, row));
    printf("%-28s %7.1f us\n", "quantize, 1 token", 1e6 * seconds_for(bench, queue_quantize, row));
    time_attention(bench, 200, 1);
    time_attention(bench, 4000, 1);
    time_attention(bench, 32000, 1);
    time_attention(bench, 0, TOKEN_LIMIT);
    time_attention(bench, 3584, TOKEN_LIMIT);
    time_choice(bench, 8192, 1);
    time_choice(bench, MIB, 1);
    time_choice(bench, 8192, TOKEN_LIMIT);
    printf("%-28s %7.1f us\n", "delta rule, 1 token", 1e6 * seconds_for(bench, queue_recurrence, row));
    row.token_count = TOKEN_LIMIT;
    printf("%-28s %7.1f us\n", "delta rule, 512 tokens", 1e6 * seconds_for(bench, queue_recurrence, row));

    time_transfer(bench, "download, pageable", download);
    time_transfer(bench, "upload, pageable", queue_upload);
    if (bench->ops->pin_host(bench->card, bench->stage, STAGE_BYTES)) {
        time_transfer(bench, "upload, pinned", queue_upload);
        bench->ops->unpin_host(bench->card, bench->stage);
    }
}

static void *carve(uint8_t **next, size_t bytes)
{
    *next += bytes;
    return *next - bytes;
}

/* `memory` has POOL_BYTES and five times STAGE_BYTES. */
static void lay_out(struct bench *bench, uint8_t *memory)
{
    for (size_t i = 0; i < STAGE_BYTES; i++)
        bench->stage[i] = scramble(i) & 0xbf; /* no exponent is all ones */
    for (size_t at = 0; at <= POOL_BYTES; at += STAGE_BYTES)
        bench->ops->upload(bench->card, memory + at, bench->stage, STAGE_BYTES);
    bench->pool = carve(&memory, POOL_BYTES);
    for (enum input_form form = 0; form < FORM_COUNT; form++)
        bench->input.rows[form] = carve(&memory, STAGE_BYTES);
    bench->output = carve(&memory, STAGE_BYTES);
    bench->places = carve(&memory, STAGE_BYTES / 2);
    bench->blocks = carve(&memory, STAGE_BYTES / 2);
    finish(bench->card);
}

static uint64_t peak_rss_bytes(void)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss * KIB;
}

static struct backend *open_card(void)
{
    struct error error;
    struct backend *card;
    need(cuda_backend_open(0, &card, &error), &error);
    return card;
}

/* What the plan relies on: running takes no more host memory than was allowed for, and no memory of the card. */
static void print_growth(const struct backend *card, uint64_t opened_rss_bytes)
{
    printf("host memory: %s once open, then %s more, of %s allowed for\n", size_text(opened_rss_bytes).text,
           size_text(peak_rss_bytes() - opened_rss_bytes - STAGE_BYTES).text, size_text(card->host_bytes).text);
    struct backend *again = open_card();
    printf("free on the card: %lu MiB once open, %lu MiB at the end\n", card->device_bytes / MIB,
           again->device_bytes / MIB);
    again->ops->destroy(again);
}

int main(void)
{
    struct backend *card = open_card();
    uint64_t opened_rss_bytes = peak_rss_bytes();
    struct bench bench = {.card = card, .ops = card->ops, .stage = aligned_alloc(2 * MIB, STAGE_BYTES)};
    uint8_t *memory = card->ops->allocate(card, POOL_BYTES + 5 * STAGE_BYTES);
    bool fits = memory && bench.stage;
    if (fits) {
        lay_out(&bench, memory);
        time_all(&bench);
        card->ops->release(card, memory);
        print_growth(card, opened_rss_bytes);
    } else {
        fputs("This needs 1.1 GiB of the card's memory. Close other programs that use it.\n", stderr);
    }
    free(bench.stage);
    card->ops->destroy(card);
    return !fits;
}
