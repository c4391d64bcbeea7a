/* The command line, parsed. One table (tools/options.c) yields the parser and every --help. */
#pragma once

#include "io/error.h"

enum command_id {
    COMMAND_RUN,
    COMMAND_CHAT,
    COMMAND_SERVE,
    COMMAND_PLAN,
    COMMAND_LIST,
    COMMAND_DOCTOR,
    COMMAND_VERIFY,
    COMMAND_BENCH,
    COMMAND_SWEEP,
    COMMAND_PERPLEXITY,
    COMMAND_DRIVES,
    COMMAND_PLACE,
    COMMAND_CENSUS,
    COMMAND_REPLAY,
    COMMAND_TOKENIZE,
    COMMAND_TEMPLATE,
    COMMAND_PULL,
    COMMAND_SYNTH,
    COMMAND_COUNT,
};

/* A size or a percentage. */
struct amount {
    enum { AMOUNT_UNSET, AMOUNT_BYTES, AMOUNT_SHARE } kind;
    uint64_t bytes;
    double share; /* 0 to 1 */
};

enum { REPEAT_LIMIT = 32, FLAG_LIMIT = 256 };

struct text_list {
    const char *items[REPEAT_LIMIT];
    size_t count;
};

/* Texts point into argv, the environment or `copies`. What was not given has its default from the table; without one it
 * is NULL, false, 0 for a size, and UNSET for an integer. */
enum { UNSET = -1 };

struct arguments {
    enum command_id command;
    const char *operand;    /* MODEL, REPO[:FILE] or FAMILY */
    bool given[FLAG_LIMIT]; /* for each row of the table */
    bool typed[FLAG_LIMIT]; /* those of them that are from the command line */
    bool json;
    const char *config;
    char copies[1 << 16]; /* the values from --config, and the parts of those that had commas */
    size_t copies_size;

    /* Wherever a model is loaded. */
    uint64_t ram_bytes, vram_bytes;
    struct amount cache;
    int64_t batch, context, threads;
    const char *gpu, *io, *isa, *kv;
    const char *trunk, *trunk_dir;
    const char *spec, *draft;
    int64_t draft_tokens;
    double expert_top_p, prefer_cached;
    const char *policy, *prefetch, *numa, *state_dir;
    struct amount pin;
    struct text_list drives; /* each DIR or DIR@RATE */

    /* run, serve, bench and place, as sluice-mpi */
    struct sluice_cluster *cluster; /* no flag: NULL in a process that is alone */
    int64_t rank_timeout_s;
    bool redeal;

    /* run, bench, tokenize */
    const char *prompt, *file;
    int64_t token_count, seed;

    /* run */
    bool raw, ignore_eos;

    /* run, chat, serve, template */
    const char *system, *template_file, *template_variables;
    const char *reasoning, *reasoning_format;
    int64_t reasoning_budget;
    double temperature, top_p, min_p, repeat_penalty, presence_penalty, frequency_penalty;
    int64_t top_k, repeat_last_n;

    /* serve, chat */
    const char *host, *api_key_file, *alias, *prefix_dir, *log_requests, *log_file;
    struct text_list api_keys, allowed_origins, allowed_hosts;
    int64_t port, parallel, queue, timeout_s;
    uint64_t prefix_ram_bytes;
    struct amount prefix_disk;
    bool verbose, print_agents;

    /* plan */
    struct text_list assumptions; /* each KEY=VALUE */

    /* verify */
    const char *repo, *checksums;

    /* bench */
    const char *tokens_file;
    int64_t prefill, warmup, depth;

    /* run, bench */
    bool stats;
    const char *record, *timeline;

    /* bench, sweep */
    const char *routing, *census;
    int64_t repeat;
    double precision, acceptance;

    /* sweep */
    const char *sizes, *policies, *vram_caches;
    struct text_list drive_sets;
    double seconds;

    /* perplexity */
    const char *save, *against;
    int64_t chunk_tokens, chunks;

    /* place */
    bool dry_run;

    /* census */
    const char *export, *import;
    bool reset;

    /* replay */
    int64_t history;

    /* pull, place */
    struct text_list to;

    /* synth */
    const char *out, *preset, *type, *expert_type, *mtp, *upcycle;
    int64_t layers, vocabulary, experts, shards;
    bool sparse;
};

/* Each subcommand, in the file of its name. Results go to standard output; main() prints the error. */
status run_command(const struct arguments *arguments, struct error *error);
status chat_command(const struct arguments *arguments, struct error *error);
status serve_command(const struct arguments *arguments, struct error *error);
status plan_command(const struct arguments *arguments, struct error *error);
status list_command(const struct arguments *arguments, struct error *error);
status doctor_command(const struct arguments *arguments, struct error *error);
status verify_command(const struct arguments *arguments, struct error *error);
status bench_command(const struct arguments *arguments, struct error *error);
status sweep_command(const struct arguments *arguments, struct error *error);
status perplexity_command(const struct arguments *arguments, struct error *error);
status drives_command(const struct arguments *arguments, struct error *error);
status place_command(const struct arguments *arguments, struct error *error);
status census_command(const struct arguments *arguments, struct error *error);
status replay_command(const struct arguments *arguments, struct error *error);
status tokenize_command(const struct arguments *arguments, struct error *error);
status template_command(const struct arguments *arguments, struct error *error);
status pull_command(const struct arguments *arguments, struct error *error);
status synth_command(const struct arguments *arguments, struct error *error);
