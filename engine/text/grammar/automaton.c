#include "engine/text/grammar/automaton.h"

#include <stdlib.h>

enum {
    EMPTY_STACK = 0,
    /* Options that start alike and nest double the readings at each level. Those beyond the limit are dropped, which
     * narrows what may follow but leaves no dead end. */
    STACK_LIMIT = 2048,
    GROWTH_BYTES = 4 * MIB,
};

struct frame {
    rule rule;
    uint32_t progress; /* parts, rounds or bytes done */
    uint32_t below;
};

static struct frame top_of(const struct automaton *automaton, uint32_t stack)
{
    return *(const struct frame *)interned_key(&automaton->frames, stack);
}

static uint32_t push(struct automaton *automaton, rule top, uint32_t progress, uint32_t below)
{
    return below == NO_ID ? NO_ID
                          : intern(&automaton->frames, &(struct frame){top, progress, below}, sizeof(struct frame));
}

/* Adds a stack to a list, once per visit. */
static void add_once(struct automaton *automaton, struct id_list *list, uint32_t stack)
{
    if (stack == NO_ID) {
        list->failed = true;
    } else if (automaton->frames.entries[stack].note != automaton->visit) {
        automaton->frames.entries[stack].note = automaton->visit;
        id_list_add(list, stack);
    }
}

static void begin_visit(struct automaton *automaton, struct id_list *list)
{
    automaton->visit++;
    list->count = 0;
    list->failed = false;
}

/* The progress of a free text is how much of its end has come, and one of these phases of UTF-8. */
enum { BETWEEN, NEEDS_1, NEEDS_2, NEEDS_3, AFTER_E0, AFTER_ED, AFTER_F0, AFTER_F4, PHASE_COUNT };

/* PHASE_COUNT if the byte cannot come. */
static uint32_t next_phase(uint32_t phase, uint8_t byte)
{
    static const struct {
        uint8_t from, first, last, to;
    } steps[] = {
        {BETWEEN, 0x00, 0x7f, BETWEEN},  {BETWEEN, 0xc2, 0xdf, NEEDS_1},  {BETWEEN, 0xe0, 0xe0, AFTER_E0},
        {BETWEEN, 0xed, 0xed, AFTER_ED}, {BETWEEN, 0xe1, 0xef, NEEDS_2},  {BETWEEN, 0xf0, 0xf0, AFTER_F0},
        {BETWEEN, 0xf1, 0xf3, NEEDS_3},  {BETWEEN, 0xf4, 0xf4, AFTER_F4}, {NEEDS_1, 0x80, 0xbf, BETWEEN},
        {NEEDS_2, 0x80, 0xbf, NEEDS_1},  {NEEDS_3, 0x80, 0xbf, NEEDS_2},  {AFTER_E0, 0xa0, 0xbf, NEEDS_1},
        {AFTER_ED, 0x80, 0x9f, NEEDS_1}, {AFTER_F0, 0x90, 0xbf, NEEDS_2}, {AFTER_F4, 0x80, 0x8f, NEEDS_2},
    };
    for (size_t i = 0; i < COUNT_OF(steps); i++)
        if (steps[i].from == phase && steps[i].first <= byte && byte <= steps[i].last)
            return steps[i].to;
    return PHASE_COUNT;
}

/* How much of `end` has come, if `byte` follows its first `matched` bytes. */
static uint32_t next_match(struct span end, uint32_t matched, uint8_t byte)
{
    for (uint32_t kept = matched + 1; kept-- > 0;)
        if ((uint8_t)end.bytes[kept] == byte && memcmp(end.bytes, end.bytes + matched - kept, kept) == 0)
            return kept + 1;
    return 0;
}

/* Adds to the kernel what is left of a ready stack after a byte, if it takes it. */
static void take_byte(struct automaton *automaton, struct frame top, uint8_t byte)
{
    const struct rule_body *body = body_of(automaton->grammar, top.rule);
    struct span text = body_text(body);
    uint32_t progress = top.progress + 1;
    bool is_done = true;
    if (body->kind == RULE_BYTE) {
        if (!byte_set_has((const struct byte_set *)body->data, byte))
            return;
    } else if (body->kind == RULE_LITERAL) {
        if ((uint8_t)text.bytes[top.progress] != byte)
            return;
        is_done = progress == text.size;
    } else {
        uint32_t phase = next_phase(top.progress % PHASE_COUNT, byte);
        if (phase == PHASE_COUNT)
            return;
        uint32_t matched = next_match(text, top.progress / PHASE_COUNT, byte);
        progress = matched * PHASE_COUNT + phase;
        is_done = matched == text.size;
    }
    add_once(automaton, &automaton->kernel, is_done ? top.below : push(automaton, top.rule, progress, top.below));
}

static int only_byte_of(const struct rule_body *body, uint32_t progress)
{
    if (body->kind == RULE_LITERAL)
        return (uint8_t)body_text(body).bytes[progress];
    if (body->kind != RULE_BYTE)
        return SEVERAL_BYTES;
    int count = 0, byte = 0;
    for (int i = 0; i < 8; i++) {
        count += __builtin_popcount(body->data[i]);
        if (body->data[i])
            byte = 32 * i + __builtin_ctz(body->data[i]);
    }
    return count == 1 ? byte : SEVERAL_BYTES;
}

static void unfold_repeat(struct automaton *automaton, struct frame top, const struct repeat *repeat)
{
    if (top.progress < repeat->most) {
        /* Rounds that make no difference are not counted, so that a long string stays in one state. */
        uint32_t rounds = repeat->most == UNBOUNDED ? MIN(top.progress + 1, repeat->least) : top.progress + 1;
        uint32_t rest = push(automaton, top.rule, rounds, top.below);
        /* An empty round gains nothing, and there could be billions. */
        if (rest != NO_ID && may_be_empty(automaton->grammar, repeat->part))
            automaton->frames.entries[rest].note = automaton->visit;
        add_once(automaton, &automaton->pending, push(automaton, repeat->part, 0, rest));
    }
    if (top.progress >= repeat->least)
        add_once(automaton, &automaton->pending, top.below);
}

/* Makes a stack ready, or replaces it by those it stands for. What is added last is unfolded first. */
static void unfold(struct automaton *automaton, uint32_t stack, struct state_facts *facts)
{
    struct frame top = top_of(automaton, stack);
    const struct rule_body *body = body_of(automaton->grammar, top.rule);
    uint32_t part_count = body->size / sizeof(rule);
    if (body->kind == RULE_CHOICE) {
        for (uint32_t i = MIN(part_count, STACK_LIMIT); i-- > 0;)
            add_once(automaton, &automaton->pending, push(automaton, body->data[i], 0, top.below));
    } else if (body->kind == RULE_SEQUENCE) {
        uint32_t next = top.progress + 1;
        uint32_t rest = next < part_count ? push(automaton, top.rule, next, top.below) : top.below;
        add_once(automaton, &automaton->pending,
                 part_count ? push(automaton, body->data[top.progress], 0, rest) : rest);
    } else if (body->kind == RULE_REPEAT) {
        unfold_repeat(automaton, top, (const struct repeat *)body->data);
    } else {
        int byte = only_byte_of(body, top.progress);
        facts->only_byte = !facts->stack_count++ || facts->only_byte == byte ? byte : SEVERAL_BYTES;
        id_list_add(&automaton->ready, stack);
    }
}

/* Finds the facts of the state that has the present kernel. */
static bool describe(struct automaton *automaton, struct state_facts *facts)
{
    struct id_list *pending = &automaton->pending;
    *facts = (struct state_facts){.first_stack = automaton->ready.count, .only_byte = NO_BYTE};
    memset(facts->next, 0xff, sizeof facts->next);
    begin_visit(automaton, pending);
    for (uint32_t i = automaton->kernel.count; i-- > 0;)
        add_once(automaton, pending, automaton->kernel.ids[i]);
    while (pending->count && facts->stack_count < STACK_LIMIT) {
        uint32_t stack = pending->ids[--pending->count];
        if (stack != EMPTY_STACK)
            unfold(automaton, stack, facts);
    }
    facts->is_complete = automaton->frames.entries[EMPTY_STACK].note == automaton->visit;
    if (!pending->failed && !automaton->ready.failed)
        return true;
    facts->stack_count = 0;
    return false;
}

static bool reserve_facts(struct automaton *automaton)
{
    if (automaton->kernels.count < automaton->facts_capacity)
        return true;
    uint32_t capacity = 2 * automaton->facts_capacity + 64;
    struct state_facts *facts = realloc(automaton->facts, capacity * sizeof *facts);
    if (!facts)
        return false;
    automaton->facts = facts;
    automaton->facts_capacity = capacity;
    return true;
}

/* The state that has the present kernel. */
static state settle(struct automaton *automaton)
{
    const struct id_list *kernel = &automaton->kernel;
    if (kernel->failed || !reserve_facts(automaton))
        return DEAD_STATE;
    uint32_t known_count = automaton->kernels.count;
    state found =
        intern(&automaton->kernels, kernel->count ? kernel->ids : &known_count, kernel->count * sizeof(uint32_t));
    if (found == NO_ID || (found == known_count && !describe(automaton, &automaton->facts[found])))
        return DEAD_STATE;
    return found;
}

/* Gives the empty stack and the dead state their ids. */
static bool create(struct automaton *automaton, const struct grammar *grammar)
{
    *automaton = (struct automaton){.grammar = grammar};
    if (push(automaton, NO_TEXT, 0, EMPTY_STACK) != EMPTY_STACK)
        return false;
    settle(automaton);
    return automaton->kernels.count == 1;
}

state automaton_start(struct automaton *automaton, const struct grammar *grammar, rule start)
{
    if (!create(automaton, grammar))
        return DEAD_STATE;
    begin_visit(automaton, &automaton->kernel);
    add_once(automaton, &automaton->kernel, push(automaton, start, 0, EMPTY_STACK));
    return settle(automaton);
}

void automaton_destroy(struct automaton *automaton)
{
    interner_destroy(&automaton->frames);
    interner_destroy(&automaton->kernels);
    free(automaton->facts);
    free(automaton->ready.ids);
    free(automaton->kernel.ids);
    free(automaton->pending.ids);
}

static size_t bytes_held(const struct automaton *automaton)
{
    return interner_bytes(&automaton->frames) + interner_bytes(&automaton->kernels) +
           automaton->kernels.count * sizeof(struct state_facts) + automaton->ready.count * sizeof(uint32_t);
}

/* `copies` has each old stack's new id, or 0 while there is none. */
static uint32_t copy_stack(struct automaton *to, const struct automaton *from, uint32_t stack, uint32_t *copies)
{
    struct id_list *above = &to->pending;
    above->count = 0;
    for (; stack != EMPTY_STACK && !copies[stack]; stack = top_of(from, stack).below)
        id_list_add(above, stack);
    uint32_t copy = above->failed ? NO_ID : copies[stack];
    while (above->count) {
        stack = above->ids[--above->count];
        struct frame top = top_of(from, stack);
        copy = copies[stack] = push(to, top.rule, top.progress, copy);
    }
    return copy;
}

static state copy_state(struct automaton *to, const struct automaton *from, state old, uint32_t *copies)
{
    const uint32_t *stacks = interned_key(&from->kernels, old);
    begin_visit(to, &to->kernel);
    for (size_t i = 0; i < from->kernels.entries[old].size / sizeof *stacks; i++)
        add_once(to, &to->kernel, copy_stack(to, from, stacks[i], copies));
    return settle(to);
}

/* Starts afresh with only the states of `path`. Nothing changes if memory is short. */
static bool forget(struct automaton *automaton, state *path, size_t count)
{
    struct automaton fresh;
    /* The new ids of the stacks, then those of the path. */
    uint32_t *copies = calloc(automaton->frames.count + count, sizeof *copies);
    bool is_copied = create(&fresh, automaton->grammar) && copies;
    for (size_t i = 0; is_copied && i < count; i++) {
        state copy = copy_state(&fresh, automaton, path[i], copies);
        copies[automaton->frames.count + i] = copy;
        is_copied = copy != DEAD_STATE;
    }
    if (is_copied) {
        memcpy(path, copies + automaton->frames.count, count * sizeof *path);
        struct automaton old = *automaton;
        fresh.kept_bytes = bytes_held(&fresh);
        *automaton = fresh;
        automaton_destroy(&old);
    } else {
        automaton_destroy(&fresh);
    }
    free(copies);
    return is_copied;
}

state automaton_explore(struct automaton *automaton, state *path, size_t count, uint8_t byte, bool *forgot)
{
    if (bytes_held(automaton) > 2 * automaton->kept_bytes + GROWTH_BYTES && forget(automaton, path, count))
        *forgot = true;
    state from = path[count - 1];
    const struct state_facts *facts = &automaton->facts[from];
    begin_visit(automaton, &automaton->kernel);
    if (facts->only_byte == byte || facts->only_byte == SEVERAL_BYTES)
        for (uint32_t i = 0; i < facts->stack_count; i++)
            take_byte(automaton, top_of(automaton, automaton->ready.ids[facts->first_stack + i]), byte);
    state to = settle(automaton);
    automaton->facts[from].next[byte] = to;
    return to;
}

bool automaton_spells(const struct automaton *automaton, state from, struct span text)
{
    const struct state_facts *facts = &automaton->facts[from];
    for (uint32_t i = 0; i < facts->stack_count; i++) {
        struct frame top = top_of(automaton, automaton->ready.ids[facts->first_stack + i]);
        const struct rule_body *body = body_of(automaton->grammar, top.rule);
        struct span spelled = body_text(body);
        if (body->kind == RULE_LITERAL && span_starts_with(span_from(spelled, top.progress), text))
            return true;
        if (body->kind == RULE_TEXT_THROUGH &&
            (span_starts_with(spelled, text) || span_starts_with(span_from(spelled, top.progress / PHASE_COUNT), text)))
            return true;
    }
    return false;
}
