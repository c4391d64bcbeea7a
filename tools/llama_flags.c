#include "tools/llama_flags.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#define MAP(spellings, name, ...)                               \
    {                                                           \
        spellings, LLAMA_MAPPED, name, .swaps = { __VA_ARGS__ } \
    }
#define ALIAS(spellings, name)                \
    {                                         \
        spellings, LLAMA_MAPPED, .text = name \
    }
#define SKIP(spellings, reason)                  \
    {                                            \
        spellings, LLAMA_SKIPPED, .text = reason \
    }
#define REFUSE(spellings, cure)                \
    {                                          \
        spellings, LLAMA_REFUSED, .text = cure \
    }
#define SWAP(from, to)   \
    {                    \
        from, .ours = to \
    }
#define SKIP_VALUE(from, why) \
    {                         \
        from, .reason = why   \
    }

#define PLAN_PLACES "the plan places the weights; --gpu N chooses a card and --vram limits it"

/* The facts are those of build 9222. The first row that fits counts. In the spellings, * stands for any ending, = marks
 * a flag that takes a value (left out where the flag is refused), ? one that may take on or off, and $X is the variable
 * LLAMA_ARG_X. For a flag that is not mapped, only variables that are not named after it are listed. */
static const struct llama_flag table[] = {
    ALIAS("$MODEL", "model"),
    ALIAS("$ALIAS", "alias"),
    ALIAS("$HOST", "host"),
    ALIAS("$PORT", "port"),
    ALIAS("LLAMA_API_KEY", "api-key"),
    ALIAS("-to= $TIMEOUT", "timeout"),
    ALIAS("--slot-save-path=", "prefix-dir"),
    ALIAS("-b= --batch-size= $BATCH", "batch"),
    ALIAS("--temperature=", "temp"),
    ALIAS("-sys= --system-prompt=", "system"),
    ALIAS("$CHAT_TEMPLATE_FILE", "chat-template-file"),
    ALIAS("LLAMA_CHAT_TEMPLATE_KWARGS $CHAT_TEMPLATE_KWARGS", "chat-template-kwargs"),
    ALIAS("$THINK_BUDGET", "reasoning-budget"),
    ALIAS("LLAMA_LOG_FILE", "log-file"),
    ALIAS("-v --log-verbose", "verbose"),
    MAP("-t= --threads= $THREADS", "threads", SWAP("-1", NULL), SWAP("0", NULL)),
    MAP("-c= --ctx-size= $CTX_SIZE", "ctx", SWAP("0", NULL)),
    MAP("-n= --predict= --n-predict= $N_PREDICT", "tokens", SWAP("-1", NULL), SWAP("-2", NULL)),
    MAP("-np= --parallel= $N_PARALLEL", "parallel", SWAP("-1", NULL)),
    MAP("-s= --seed=", "seed", SWAP("-1", NULL), SWAP("4294967295", NULL)),
    MAP("--top-k= $TOP_K", "top-k", SWAP("-1", "0")),
    MAP("-rea= --reasoning= $REASONING", "reasoning", SWAP("1", "on"), SWAP("true", "on"), SWAP("0", "off"),
        SWAP("false", "off")),
    MAP("--reasoning-format= $THINK", "reasoning-format",
        SKIP_VALUE("deepseek-legacy", "thinking goes to its own field, or with none stays in the text, but not both")),
    MAP("--numa= $NUMA", "numa", SWAP("distribute", "auto"), SWAP("numactl", "off"),
        SKIP_VALUE("isolate", "name the node, as in --numa 0")),
    MAP("-ngl= --gpu-layers= --n-gpu-layers= $N_GPU_LAYERS", "gpu", SWAP("0", "off"), SKIP_VALUE("*", PLAN_PLACES)),
    MAP("-dev= --device= $DEVICE", "gpu", SWAP("none", "off"), SKIP_VALUE("*", PLAN_PLACES)),
    {"-cram= --cache-ram= $CACHE_RAM", LLAMA_MAPPED, "prefix-ram", .unit = "M",
     .swaps = {SWAP("0", "1B"), SKIP_VALUE("-1", "earlier prompts share --ram with the experts; see --prefix-ram")}},

    SKIP("-ot= --override-tensor= -cmoe --cpu-moe -ncmoe= --n-cpu-moe= -sm= --split-mode= -ts= --tensor-split= -mg= "
         "--main-gpu= -kvo --kv-offload -nkvo --no-kv-offload --op-offload --no-op-offload --no-host",
         PLAN_PLACES),
    SKIP("-fit? --fit? -fitt= --fit-target= -fitc= --fit-ctx=", "the plan always fits the model to --ram and --vram"),
    SKIP("--mlock --mmap --no-mmap -dio --direct-io -ndio --no-direct-io --repack -nr --no-repack $DIO",
         "weights are read as they are, with direct I/O where possible, into memory that --ram bounds"),
    SKIP("-ub= --ubatch-size= $UBATCH", "there is one batch size, --batch"),
    SKIP("-tb= --threads-batch=", "--threads serves prompts and answers alike"),
    SKIP("-C= --cpu-mask= -Cr= --cpu-range= --cpu-strict= -Cb= --cpu-mask-batch= -Crb= --cpu-range-batch= "
         "--cpu-strict-batch= --prio= --prio-batch= --poll= --poll-batch=",
         "sluice manages its own threads; start it under taskset or nice to confine them"),
    SKIP("--threads-http=", "each connection has a thread"),
    SKIP("-fa? --flash-attn?", "there is one way of computing attention"),
    SKIP("-ctk= --cache-type-k= -ctv= --cache-type-v=", "keys and values are always kept as f16"),
    SKIP("-kvu --kv-unified -no-kvu --no-kv-unified -dt= --defrag-thold= --swa-full",
         "requests take blocks of context from one pool as they grow"),
    SKIP("--cache-prompt --no-cache-prompt --cache-reuse= --cache-idle-slots --no-cache-idle-slots -ctxcp= "
         "--ctx-checkpoints= --swa-checkpoints= -cpent= --checkpoint-every-n-tokens= $CHECKPOINT_EVERY_NT -sps= "
         "--slot-prompt-similarity=",
         "the start of a prompt is always reused; --prefix-ram and --prefix-disk limit what is kept"),
    SKIP("--context-shift --no-context-shift --keep=", "context is never shifted: an answer ends when it is full"),
    SKIP("-cb --cont-batching -nocb --no-cont-batching", "batching is always continuous; see --parallel"),
    SKIP("--warmup --no-warmup", "there is no warm-up run"),
    SKIP("--check-tensors", "sizes are always checked, and a value that is not finite ends the request"),
    SKIP("--sleep-idle-seconds=", "the model stays loaded"),
    SKIP("--jinja --no-jinja", "the model's Jinja template is always used"),
    SKIP("--skip-chat-parsing --no-skip-chat-parsing", "replies are always parsed; see --reasoning-format"),
    SKIP("--prefill-assistant --no-prefill-assistant -sp --special -e --escape --no-escape --spm-infill "
         "--reasoning-budget-message= $THINK_BUDGET_MESSAGE --tags= --reuse-port",
         "sluice has no such setting"),
    SKIP("--samplers= --sampler-seq= --sampling-seq= -bs --backend-sampling",
         "sampling always applies penalties, top-k, top-p, min-p and temperature, in that order"),
    SKIP("--top-nsigma= --top-n-sigma= --xtc-*= --typical= --typical-p= --dry-*= --adaptive-*= --dynatemp-*= "
         "--mirostat*=",
         "sluice has no such sampler"),
    SKIP("--spec-default --spec-draft-cpu-moe -cmoed --cpu-moe-draft --spec-*= --draft*= -md= --model-draft= -hfd= "
         "-hfrd= --hf-repo-draft= -td= --threads-draft= -tbd= --threads-batch-draft= -Cd= --cpu-mask-draft= -Crd= "
         "--cpu-range-draft= --cpu-strict-draft= --prio-draft= --poll-draft= -Cbd= --cpu-mask-batch-draft= "
         "--cpu-strict-batch-draft= --prio-batch-draft= --poll-batch-draft= -otd= --override-tensor-draft= -ncmoed= "
         "--n-cpu-moe-draft= -devd= --device-draft= -ngld= --gpu-layers-draft= --n-gpu-layers-draft= -ctkd= "
         "--cache-type-k-draft= -ctvd= --cache-type-v-draft= -lcs= --lookup-cache-static= -lcd= "
         "--lookup-cache-dynamic=",
         "there is no speculative decoding"),
    SKIP("--metrics $ENDPOINT_METRICS", "/metrics is always served"),
    SKIP("--props --slots --no-slots $ENDPOINT_PROPS $ENDPOINT_SLOTS", "/props and /status are always served, to read"),
    SKIP("--ui --no-ui --webui --no-webui --ui-config*= --webui-config*= --ui-mcp-proxy --no-ui-mcp-proxy "
         "--webui-mcp-proxy --no-webui-mcp-proxy --tools= --path= $STATIC_PATH",
         "it is for llama-server's web page"),
    SKIP("--log-disable --log-colors? -lv= --verbosity= --log-verbosity= --log-prefix --no-log-prefix --log-timestamps "
         "--no-log-timestamps --perf --no-perf LLAMA_LOG_COLORS LLAMA_LOG_VERBOSITY",
         "the log has one form; see --verbose"),
    SKIP("--offline LLAMA_OFFLINE -hft= --hf-token=", "only `sluice pull` downloads, and it reads HF_TOKEN"),
    SKIP("--mmproj-auto --no-mmproj --no-mmproj-auto --mmproj-offload --no-mmproj-offload --image-min-tokens= "
         "--image-max-tokens= --media-path= --tts-use-guide-tokens --pooling= --embd-normalize=",
         "sluice only generates text from text"),
    SKIP("--models-max= --models-autoload --no-models-autoload", "a server has one model"),

    REFUSE("-hf -hfr --hf-repo -hff --hf-file -mu --model-url -dr --docker-repo --fim-qwen-* --gpt-oss-*",
           "Download the model with `sluice pull OWNER/NAME[:QUANT]`, then give its name or path as MODEL."),
    REFUSE("--lora* --control-vector*", "Merge the adapter into the model, and name the merged file."),
    REFUSE("-mm --mmproj -mmu --mmproj-url -mv --model-vocoder -hfv -hfrv --hf-repo-v -hffv --hf-file-v "
           "--vision-gemma-* --embedding --embeddings --embd-gemma-default --rerank --reranking",
           "It only generates text from text; leave this out to do that."),
    REFUSE("--rope-* --yarn-* --override-kv",
           "It takes a model's settings from its files: leave this out, or use files that have the setting."),
    REFUSE("--grammar --grammar-file -j --json-schema -jf --json-schema-file",
           "Send a JSON schema in each request's response_format."),
    REFUSE("-l --logit-bias -r --reverse-prompt", "Send logit_bias or stop in each request."),
    REFUSE("--chat-template", "Leave it out for the model's own template, or give one with --chat-template-file."),
    REFUSE("--ssl-key-file --ssl-cert-file --api-prefix", "Put a reverse proxy in front of the server for this."),
    REFUSE("--models-dir --models-preset", "Start a server for each model, each with its own --port."),
    REFUSE("--list-devices", "`nvidia-smi -L` lists the cards that --gpu N can name."),
    REFUSE("--license -cl --cache-list --completion-bash", "`sluice --help` lists what it does."),
};

static bool word_fits(const char *word, size_t length, const char *name)
{
    if (*word == '$') {
        size_t prefix_length = strlen(LLAMA_VARIABLE_PREFIX);
        return strncmp(name, LLAMA_VARIABLE_PREFIX, prefix_length) == 0 &&
               word_fits(word + 1, length - 1, name + prefix_length);
    }
    bool is_open = word[length - 1] == '*';
    return strncmp(word, name, length - is_open) == 0 && (is_open || !name[length]);
}

const struct llama_flag *llama_find_flag(const char *name, enum llama_value *value)
{
    for (const struct llama_flag *flag = table; flag < table + COUNT_OF(table); flag++) {
        for (const char *word = flag->spellings; *word; word += strspn(word, "=? ")) {
            size_t length = strcspn(word, "=? ");
            if (word_fits(word, length, name)) {
                *value = word[length] == '='   ? LLAMA_VALUE
                         : word[length] == '?' ? LLAMA_OPTIONAL_VALUE
                                               : LLAMA_NO_VALUE;
                return flag;
            }
            word += length;
        }
    }
    return NULL;
}

const struct llama_flag *llama_find_variable(const char *name)
{
    enum llama_value value;
    const struct llama_flag *flag = llama_find_flag(name, &value);
    size_t prefix_length = strlen(LLAMA_VARIABLE_PREFIX);
    if (flag || strncmp(name, LLAMA_VARIABLE_PREFIX, prefix_length) != 0)
        return flag;
    char spelling[128];
    snprintf(spelling, sizeof spelling, "--%s", name + prefix_length);
    for (char *at = spelling; *at; at++)
        *at = *at == '_' ? '-' : (char)tolower((unsigned char)*at);
    flag = llama_find_flag(spelling, &value);
    return flag && flag->treatment != LLAMA_MAPPED ? flag : NULL;
}

const struct llama_swap *llama_find_swap(const struct llama_flag *flag, const char *value)
{
    for (const struct llama_swap *swap = flag->swaps; swap < flag->swaps + COUNT_OF(flag->swaps) && swap->theirs;
         swap++)
        if (word_fits(swap->theirs, strlen(swap->theirs), value))
            return swap;
    return NULL;
}

static bool is_among(const char *text, const char *const words[4])
{
    for (int i = 0; i < 4; i++)
        if (strcmp(text, words[i]) == 0)
            return true;
    return false;
}

bool llama_is_off(const char *text)
{
    return is_among(text, (const char *const[]){"off", "disabled", "false", "0"});
}

bool llama_is_setting(const char *text)
{
    return llama_is_off(text) || is_among(text, (const char *const[]){"on", "enabled", "true", "1"}) ||
           strcmp(text, "auto") == 0;
}
