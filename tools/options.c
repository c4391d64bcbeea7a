#include "tools/options.h"

#define MODEL_IS "MODEL is a GGUF file (any shard), a safetensors folder, or the name of a pulled repository."

const struct command command_table[COMMAND_COUNT] = {
    [COMMAND_RUN] = {"run", "MODEL", "Generate text from a prompt", MODEL_IS,
                     "model.gguf -p \"The capital of France is\" -n 32 --ram 8G"},
    [COMMAND_PLAN] = {"plan", "MODEL", "Check that a model is whole, and show how it fits in memory", MODEL_IS,
                      "model.gguf --ram 16G"},
    [COMMAND_BENCH] = {"bench", "MODEL", "Measure the speed of prefill and decode", MODEL_IS,
                       "model.gguf --cache 10% --json"},
    [COMMAND_SWEEP] = {"sweep", "MODEL", "Measure and predict the speed of decoding against the cache's size", MODEL_IS,
                       "model.gguf -f text.txt --out results"},
    [COMMAND_DRIVES] = {"drives", "MODEL", "Find the best way to read each drive, and save it for later runs",
                        "MODEL's files are what is read; any large file or folder will do. Nothing is written there.",
                        "model.gguf --drive /mnt/second/model"},
    [COMMAND_PLACE] = {"place", "MODEL", "Copy experts to further drives, so that every layer reads from all", MODEL_IS,
                       "model.gguf --to /mnt/second/model:200G"},
    [COMMAND_CENSUS] = {"census", "MODEL", "Show, export, import or reset the record of which experts are used",
                        MODEL_IS, "model.gguf --export census.json"},
    [COMMAND_REPLAY] = {"replay", "TRACE", "Score a cache policy on recorded routing",
                        "TRACE is what `sluice run --record` writes, plain or gzipped.",
                        "routing.trace.gz --cache 5% --policy belady"},
    [COMMAND_TOKENIZE] = {"tokenize", "MODEL", "Print the token ids of a text, with no special tokens added", MODEL_IS,
                          "model.gguf -p \"Hello, world\""},
    [COMMAND_PULL] = {"pull", "REPO[:FILE]", "Download a model from Hugging Face, or finish a download",
                      "REPO is OWNER/NAME or the address of its page. FILE is a path, a file name, a subfolder or a "
                      "quantization such as Q4_K_M; any shard brings the others. HF_TOKEN opens gated repositories, "
                      "and HF_ENDPOINT names a mirror.",
                      "unsloth/Qwen3-30B-A3B-GGUF:Q4_K_M"},
    [COMMAND_SYNTH] = {"synth", "FAMILY", "Write a seeded random model, for tests and benchmarks",
                       "FAMILY is qwen3moe, granitemoe, olmoe, llama or mixtral.",
                       "qwen3moe --preset qwen3-30b-a3b --layers 4 --type Q4_K --out synthetic.gguf"},
};

enum {
    RUN = 1 << COMMAND_RUN,
    PLAN = 1 << COMMAND_PLAN,
    BENCH = 1 << COMMAND_BENCH,
    TOKENIZE = 1 << COMMAND_TOKENIZE,
    PULL = 1 << COMMAND_PULL,
    SYNTH = 1 << COMMAND_SYNTH,
    SWEEP = 1 << COMMAND_SWEEP,
    DRIVES = 1 << COMMAND_DRIVES,
    PLACE = 1 << COMMAND_PLACE,
    CENSUS = 1 << COMMAND_CENSUS,
    REPLAY = 1 << COMMAND_REPLAY,
    LOADERS = RUN | PLAN | BENCH | SWEEP,
    MEASURERS = BENCH | SWEEP,
};

#define AT(field) offsetof(struct arguments, field)
#define SWITCH(field) NULL, AT(field), VALUE_SWITCH
#define TEXT(field) "TEXT", AT(field), VALUE_TEXT
#define NAME(field, value_name) value_name, AT(field), VALUE_NAME
#define NAMES(field, value_name) value_name, AT(field), VALUE_NAMES
#define CHOICE(field, words) words, AT(field), VALUE_CHOICE
#define INTEGER(field) "N", AT(field), VALUE_INTEGER
#define REAL(field) "X", AT(field), VALUE_REAL
#define SIZE(field) "SIZE", AT(field), VALUE_SIZE
#define AMOUNT(field) "SIZE|PERCENT", AT(field), VALUE_AMOUNT
#define RANGE(from, to) .least = (from), .most = (double)(to)
#define FROM(from) RANGE(from, INT32_MAX)

/* Help lists a command's flags in this order. */
const struct flag flag_table[] = {
    {"model", NAME(operand, "MODEL"), LOADERS | TOKENIZE | DRIVES | PLACE | CENSUS, "Another way to name the model",
     .letter = 'm', .example = "model.gguf"},

    {"prompt", TEXT(prompt), RUN | TOKENIZE, "The text", .letter = 'p', .example = "\"Once upon a time\"",
     .excludes = "file"},
    {"file", NAME(file, "FILE"), RUN | TOKENIZE, "Read the text from a file", .letter = 'f', .example = "prompt.txt"},
    {"tokens", INTEGER(token_count), RUN, "The most tokens to generate", .letter = 'n', FROM(0), .example = "128",
     .unset = "until the model ends or the context is full"},
    {"raw", SWITCH(raw), RUN, .help = "Take the prompt as plain text, with no chat template (always so at present)"},
    {"ignore-eos", SWITCH(ignore_eos), RUN, .help = "Go on past the token that ends an answer"},
    {"temp", REAL(temperature), RUN, "Temperature; 0 is greedy", RANGE(0, 100), .initial = "0.8"},
    {"top-k", INTEGER(top_k), RUN, "Keep the N likeliest tokens; 0 keeps all", FROM(0), .initial = "40"},
    {"top-p", REAL(top_p), RUN, "Keep the likeliest tokens up to this total probability; 0 keeps all", RANGE(0, 1),
     .initial = "0.95"},
    {"min-p", REAL(min_p), RUN, "Drop tokens below this share of the best one's probability", RANGE(0, 1),
     .initial = "0.05"},
    {"repeat-penalty", REAL(repeat_penalty), RUN, "Scale recent tokens' logits down by this factor", RANGE(0.01, 100),
     .initial = "1", .example = "1.1"},
    {"presence-penalty", REAL(presence_penalty), RUN, "Subtract this from a recent token's logit", RANGE(-100, 100),
     .initial = "0", .example = "0.5"},
    {"frequency-penalty", REAL(frequency_penalty), RUN, "Subtract this for each recent use of a token",
     RANGE(-100, 100), .initial = "0", .example = "0.5"},
    {"repeat-last-n", INTEGER(repeat_last_n), RUN, "How many tokens count as recent; 0 is all", FROM(0),
     .initial = "64"},
    {"seed", INTEGER(seed), RUN, "Seed for sampling", RANGE(0, INT64_MAX), .example = "42", .unset = "a fresh one"},

    {"file", NAME(file, "FILE"), MEASURERS, "Feed the tokens of this text", .letter = 'f', .example = "text.txt",
     .excludes = "token-file"},
    {"token-file", NAME(tokens_file, "FILE"), MEASURERS, "Feed these ids, separated by white space",
     .example = "ids.txt"},
    {"tokens", INTEGER(token_count), MEASURERS, "Decode steps", .letter = 'n', FROM(0), .example = "128",
     .unset = "as many as fit a few seconds"},
    {"prefill", INTEGER(prefill), BENCH, "Prompt tokens; 0 for none", FROM(0), .example = "512",
     .unset = "chosen for the model"},
    {"warmup", INTEGER(warmup), MEASURERS, "Decode steps that are not scored", FROM(0), .example = "16",
     .unset = "chosen for the model"},
    {"depth", INTEGER(depth), MEASURERS, "Tokens of synthetic context to start from", FROM(0), .initial = "0",
     .example = "4096"},

    {"repeat", INTEGER(repeat), MEASURERS, "Time the decoding N times, and report the median", RANGE(1, 100),
     .initial = "1"},
    {"census", CHOICE(census, "cold|warm"), MEASURERS,
     "Start without the saved census, or from it; it is never written", .initial = "cold"},
    {"routing", NAME(routing, "TRACE"), MEASURERS, "Choose the experts that this trace did, not those of the router",
     .example = "routing.trace.gz"},
    {"precision", REAL(precision), MEASURERS, "With --routing: how often a simulated predictor guesses an expert right",
     RANGE(0, 1), .initial = "0", .example = "0.89"},
    {"record", NAME(record, "TRACE"), RUN | BENCH, "Write the routing there, gzipped if the name ends in .gz",
     .example = "routing.trace.gz"},
    {"stats", SWITCH(stats), RUN | BENCH, .help = "Show where a token's time went, and each drive's rate and latency"},
    {"timeline", NAME(timeline, "FILE"), RUN | BENCH, "Write a trace of computing and reads that Perfetto opens",
     .example = "timeline.json"},

    {"out", NAME(out, "DIR"), SWEEP, "Where the CSV, JSON and SVG go", .initial = "sweep"},
    {"sizes", NAME(sizes, "LIST"), SWEEP, "Cache sizes to measure, separated by commas", .example = "2%,10%,8G",
     .unset = "a few that fit"},
    {"policies", NAME(policies, "LIST"), SWEEP, "Policies to compare, separated by commas",
     .example = "reuse,layer-lru", .unset = "that of --policy"},
    {"drive-set", NAMES(drive_sets, "LIST"), SWEEP,
     "Drives to compare with another --drive-set, by number: 0 is the model's own, 1 the first further --drive",
     .example = "0,1", .unset = "all drives"},
    {"time", REAL(seconds), SWEEP, "About how many seconds the measuring may take", RANGE(1, 1e6), .initial = "60"},
    {"time", REAL(seconds), DRIVES, "About how many seconds each drive may take", RANGE(0.1, 3600), .initial = "10"},

    {"to", NAMES(to, "DIR[:SIZE]"), PLACE, "A folder on a further drive, and how much of it to use; it may be repeated",
     .required = true, .example = "/mnt/second/model:200G"},
    {"dry-run", SWITCH(dry_run), PLACE, .help = "Print the predicted gain, and copy nothing"},

    {"export", NAME(export, "FILE"), CENSUS, "Write the census as JSON", .example = "census.json"},
    {"import", NAME(import, "FILE"), CENSUS, "Add an exported census to this model's", .example = "census.json"},
    {"reset", SWITCH(reset), CENSUS, .help = "Forget this model's census"},

    {"cache", AMOUNT(cache), REPLAY, "The cache, as a percentage of the experts", .required = true, .example = "5%"},
    {"pin", AMOUNT(pin), REPLAY, "How much of that keeps the history's favourites, as a percentage of the experts",
     .example = "1%", .unset = "none"},
    {"policy", CHOICE(policy, "reuse|layer-lru|lru|belady"), REPLAY, "What the cache keeps", .initial = "reuse"},
    {"history", INTEGER(history), REPLAY, "Requests that warm the cache and the census, and are not scored", FROM(0),
     .initial = "0", .example = "14"},

    {"to", NAMES(to, "DIR"), PULL,
     "Where the model goes. Repeat it to spread a model over drives: the first folder then links to the files in the "
     "others",
     .example = "/mnt/ssd/model", .unset = "OWNER/NAME in sluice's models folder"},

    {"out", NAME(out, "PATH"), SYNTH, "A .gguf file; any other name makes a safetensors folder", .required = true,
     .example = "model.gguf"},
    {"preset", NAME(preset, "NAME"), SYNTH, "The shape: tiny, or a published one such as qwen3-30b-a3b",
     .initial = "tiny"},
    {"type", NAME(type, "TYPE"), SYNTH, "The weights' type, such as F32, BF16, Q8_0 or Q4_K", .example = "Q4_K"},
    {"layers", INTEGER(layers), SYNTH, "Layers", FROM(1), .example = "4", .unset = "the preset's"},
    {"vocab", INTEGER(vocabulary), SYNTH, "Tokens in the vocabulary", FROM(1), .example = "1024",
     .unset = "the preset's"},
    {"experts", INTEGER(experts), SYNTH, "Experts in a layer", FROM(1), .example = "8", .unset = "the preset's"},
    {"shards", INTEGER(shards), SYNTH, "Split the model into N files", RANGE(1, 99999), .example = "3"},
    {"sparse", SWITCH(sparse), SYNTH, .help = "Leave the tensors as holes, which take no disk space"},
    {"upcycle", NAME(upcycle, "MODEL"), SYNTH, "Turn this dense Llama into a mixture that speaks the same",
     .example = "HuggingFaceTB/SmolLM2-135M-Instruct"},
    {"seed", INTEGER(seed), MEASURERS | SYNTH, "Seed for all that is random", RANGE(0, INT64_MAX), .initial = "1"},

    {"ram", SIZE(ram_bytes), LOADERS, "The most memory that the whole process may take", .example = "16G",
     .unset = "what is available, less a margin"},
    {"vram", SIZE(vram_bytes), LOADERS, "The most GPU memory that it may take", .example = "8G",
     .unset = "what is free, less a margin"},
    {"cache", AMOUNT(cache), LOADERS, "Memory for routed experts, as a size or a share of their bytes",
     .example = "10%", .unset = "what --ram leaves"},
    {"policy", CHOICE(policy, "reuse|layer-lru|lru"), LOADERS, "What the cache keeps", .initial = "reuse"},
    {"pin", AMOUNT(pin), LOADERS, "How much of the cache always keeps the census's favourites", .example = "2G",
     .unset = "none"},
    {"prefetch", CHOICE(prefetch, "auto|off"), LOADERS, "Read ahead, in idle drive time, the experts that seem likely",
     .initial = "auto"},
    {"drive", NAMES(drives, "DIR[@RATE]"), LOADERS | DRIVES | PLACE,
     "Another folder with shards or copies of the model; RATE, such as 500M, caps its bytes per second",
     .example = "/mnt/second/model", .unset = "the model's folder, and those that `place` filled"},
    {"batch", INTEGER(batch), LOADERS, "Rows in a pass", FROM(1), .example = "512", .unset = "chosen by the plan"},
    {"ctx", INTEGER(context), LOADERS, "The most tokens of context", .letter = 'c', FROM(1), .example = "4096",
     .unset = "chosen by the plan"},
    {"threads", INTEGER(threads), LOADERS, "Threads that compute", .letter = 't', RANGE(1, 1024), .example = "8",
     .unset = "one for each usable core"},
    {"gpu", CHOICE(gpu, "auto|off|N"), LOADERS, "The card to use; auto takes one only with --vram", .initial = "auto"},
    {"numa", CHOICE(numa, "auto|off|N"), LOADERS, "Spread memory and threads over all nodes, or keep to node N",
     .initial = "auto"},
    {"io", CHOICE(io, "auto|uring|threads"), LOADERS | DRIVES, "How weights are read", .initial = "auto"},
    {"isa", CHOICE(isa, "auto|avx512|avx2|ref"), LOADERS, "The kernels' instruction set", .initial = "auto"},
    {"state-dir", NAME(state_dir, "DIR"), LOADERS | DRIVES | PLACE | CENSUS, "Where the census and drive profiles live",
     .example = "/var/cache/sluice", .unset = "sluice in the XDG cache folder"},
    {"json", SWITCH(json), LOADERS | DRIVES | PLACE | CENSUS | REPLAY, .help = "Print the result as one JSON object"},
};

const size_t flag_count = COUNT_OF(flag_table);
_Static_assert(COUNT_OF(flag_table) <= FLAG_LIMIT, "raise FLAG_LIMIT");
_Static_assert(COMMAND_COUNT <= 32, "widen struct flag's commands");
