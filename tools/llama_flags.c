#include "tools/llama_flags.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

#define PLAN_PLACES "the plan places the weights; --gpu N chooses a card and --vram limits it"
#define NO_SUCH_DRAFTS "sluice drafts from n-grams, an MTP head or a small model; see --spec"
#define F16_IS_WIDEST "the widest type for keys and values is f16; see --kv"

/* The facts are those of build 9222. The first row that fits counts. In the spellings, * stands for any ending, = marks
 * a flag that takes a value (left out where the flag is refused), ? one that may take on or off, and $X is the variable
 * LLAMA_ARG_X. For a flag that is not mapped, only variables that are not named after it are listed. */
static const struct llama_flag table[] = {
    {"$MODEL", LLAMA_MAPPED, .text = "model"},
    {"$ALIAS", LLAMA_MAPPED, .text = "alias"},
    {"$HOST", LLAMA_MAPPED, .text = "host"},
    {"$PORT", LLAMA_MAPPED, .text = "port"},
    {"LLAMA_API_KEY", LLAMA_MAPPED, .text = "api-key"},
    {"-to= $TIMEOUT", LLAMA_MAPPED, .text = "timeout"},
    {"--slot-save-path=", LLAMA_MAPPED, .text = "prefix-dir"},
    {"-b= --batch-size= $BATCH", LLAMA_MAPPED, .text = "batch"},
    {"--temperature=", LLAMA_MAPPED, .text = "temp"},
    {"-sys= --system-prompt=", LLAMA_MAPPED, .text = "system"},
    {"$CHAT_TEMPLATE_FILE", LLAMA_MAPPED, .text = "chat-template-file"},
    {"LLAMA_CHAT_TEMPLATE_KWARGS $CHAT_TEMPLATE_KWARGS", LLAMA_MAPPED, .text = "chat-template-kwargs"},
    {"$THINK_BUDGET", LLAMA_MAPPED, .text = "reasoning-budget"},
    {"LLAMA_LOG_FILE", LLAMA_MAPPED, .text = "log-file"},
    {"-v --log-verbose", LLAMA_MAPPED, .text = "verbose"},
    {"-t= --threads= $THREADS", LLAMA_MAPPED, "threads", .swaps = {{"-1", .ours = NULL}, {"0", .ours = NULL}}},
    {"-c= --ctx-size= $CTX_SIZE", LLAMA_MAPPED, "ctx", .swaps = {{"0", .ours = NULL}}},
    {"-n= --predict= --n-predict= $N_PREDICT", LLAMA_MAPPED, "tokens",
     .swaps = {{"-1", .ours = NULL}, {"-2", .ours = NULL}}},
    {"-np= --parallel= $N_PARALLEL", LLAMA_MAPPED, "parallel", .swaps = {{"-1", .ours = NULL}}},
    {"-s= --seed=", LLAMA_MAPPED, "seed", .swaps = {{"-1", .ours = NULL}, {"4294967295", .ours = NULL}}},
    {"--top-k= $TOP_K", LLAMA_MAPPED, "top-k", .swaps = {{"-1", .ours = "0"}}},
    {"-rea= --reasoning= $REASONING", LLAMA_MAPPED, "reasoning",
     .swaps = {{"1", .ours = "on"}, {"true", .ours = "on"}, {"0", .ours = "off"}, {"false", .ours = "off"}}},
    {"--reasoning-format= $THINK", LLAMA_MAPPED, "reasoning-format",
     .swaps = {{"deepseek-legacy",
                .reason = "thinking goes to its own field, or with none stays in the text, but not both"}}},
    {"--numa= $NUMA", LLAMA_MAPPED, "numa",
     .swaps = {{"distribute", .ours = "auto"},
               {"numactl", .ours = "off"},
               {"isolate", .reason = "name the node, as in --numa 0"}}},
    {"-ngl= --gpu-layers= --n-gpu-layers= $N_GPU_LAYERS", LLAMA_MAPPED, "gpu",
     .swaps = {{"0", .ours = "off"}, {"*", .reason = PLAN_PLACES}}},
    {"-dev= --device= $DEVICE", LLAMA_MAPPED, "gpu", .swaps = {{"none", .ours = "off"}, {"*", .reason = PLAN_PLACES}}},
    {"-cram= --cache-ram= $CACHE_RAM", LLAMA_MAPPED, "prefix-ram", .unit = "M",
     .swaps = {{"0", .ours = "1B"},
               {"-1", .reason = "earlier prompts share --ram with the experts; see --prefix-ram"}}},
    {"-ctk= --cache-type-k= $CACHE_TYPE_K", LLAMA_MAPPED, "kv",
     .swaps = {{"q8_0", .ours = "q8"},
               {"q5_*", .ours = "q8"},
               {"q4_*", .ours = "q4"},
               {"iq4_nl", .ours = "q4"},
               {"bf16", .reason = F16_IS_WIDEST},
               {"f32", .reason = F16_IS_WIDEST}}},
    {"--spec-draft-model= -md= --model-draft= $SPEC_DRAFT_MODEL $MODEL_DRAFT", LLAMA_MAPPED, .text = "draft"},
    {"--spec-draft-n-max= --draft-n= --draft= $SPEC_DRAFT_N_MAX $DRAFT_MAX", LLAMA_MAPPED, "draft-max",
     .swaps = {{"0", .reason = "it is --spec off that turns drafts off"}},
     .excess = "a step has as many drafts as pay, and 15 at most"},
    {"--spec-type= $SPEC_TYPE", LLAMA_MAPPED, "spec",
     .swaps = {{"*,*", .reason = "--spec names one source of drafts, and by default all that the model has are used"},
               {"none", .ours = "off"},
               {"ngram-*", .ours = "ngram"},
               {"draft-mtp", .ours = "mtp"},
               {"draft-simple", .ours = "auto"},
               {"draft", .ours = "auto"},
               {"draft-*", .reason = NO_SUCH_DRAFTS},
               {"eagle3", .reason = NO_SUCH_DRAFTS}}},

    {"-ot= --override-tensor= -cmoe --cpu-moe -ncmoe= --n-cpu-moe= -sm= --split-mode= -ts= --tensor-split= -mg= "
     "--main-gpu= -kvo --kv-offload -nkvo --no-kv-offload --op-offload --no-op-offload --no-host",
     LLAMA_SKIPPED, .text = PLAN_PLACES},
    {"-fit? --fit? -fitt= --fit-target= -fitc= --fit-ctx=", LLAMA_SKIPPED,
     .text = "the plan always fits the model to --ram and --vram"},
    {"--mlock --mmap --no-mmap -dio --direct-io -ndio --no-direct-io --repack -nr --no-repack $DIO", LLAMA_SKIPPED,
     .text = "weights are read as they are, with direct I/O where possible, into memory that --ram bounds"},
    {"-ub= --ubatch-size= $UBATCH", LLAMA_SKIPPED, .text = "there is one batch size, --batch"},
    {"-tb= --threads-batch=", LLAMA_SKIPPED, .text = "--threads serves prompts and answers alike"},
    {"-C= --cpu-mask= -Cr= --cpu-range= --cpu-strict= -Cb= --cpu-mask-batch= -Crb= --cpu-range-batch= "
     "--cpu-strict-batch= --prio= --prio-batch= --poll= --poll-batch=",
     LLAMA_SKIPPED, .text = "sluice manages its own threads; start it under taskset or nice to confine them"},
    {"--threads-http=", LLAMA_SKIPPED, .text = "each connection has a thread"},
    {"-fa? --flash-attn?", LLAMA_SKIPPED, .text = "there is one way of computing attention"},
    {"-ctv= --cache-type-v=", LLAMA_SKIPPED, .text = "values take the type of the keys, which -ctk or --kv sets"},
    {"-kvu --kv-unified -no-kvu --no-kv-unified -dt= --defrag-thold= --swa-full", LLAMA_SKIPPED,
     .text = "requests take blocks of context from one pool as they grow"},
    {"--cache-prompt --no-cache-prompt --cache-reuse= --cache-idle-slots --no-cache-idle-slots -ctxcp= "
     "--ctx-checkpoints= --swa-checkpoints= -cpent= --checkpoint-every-n-tokens= $CHECKPOINT_EVERY_NT -sps= "
     "--slot-prompt-similarity=",
     LLAMA_SKIPPED,
     .text = "the start of a prompt is always reused; --prefix-ram and --prefix-disk limit what is kept"},
    {"--context-shift --no-context-shift --keep=", LLAMA_SKIPPED,
     .text = "context is never shifted: an answer ends when it is full"},
    {"-cb --cont-batching -nocb --no-cont-batching", LLAMA_SKIPPED,
     .text = "batching is always continuous; see --parallel"},
    {"--warmup --no-warmup", LLAMA_SKIPPED, .text = "there is no warm-up run"},
    {"--check-tensors", LLAMA_SKIPPED,
     .text = "sizes are always checked, and a value that is not finite ends the request; `sluice verify` checks all "
             "weights"},
    {"--sleep-idle-seconds=", LLAMA_SKIPPED, .text = "the model stays loaded"},
    {"--jinja --no-jinja", LLAMA_SKIPPED, .text = "the model's Jinja template is always used"},
    {"--skip-chat-parsing --no-skip-chat-parsing", LLAMA_SKIPPED,
     .text = "replies are always parsed; see --reasoning-format"},
    {"--prefill-assistant --no-prefill-assistant -sp --special -e --escape --no-escape --spm-infill "
     "--reasoning-budget-message= $THINK_BUDGET_MESSAGE --tags= --reuse-port",
     LLAMA_SKIPPED, .text = "sluice has no such setting"},
    {"--samplers= --sampler-seq= --sampling-seq= -bs --backend-sampling", LLAMA_SKIPPED,
     .text = "sampling always applies penalties, top-k, top-p, min-p and temperature, in that order"},
    {"--top-nsigma= --top-n-sigma= --xtc-*= --typical= --typical-p= --dry-*= --adaptive-*= --dynatemp-*= "
     "--mirostat*=",
     LLAMA_SKIPPED, .text = "sluice has no such sampler"},
    {"--spec-default", LLAMA_SKIPPED, .text = "drafts are on by default; see --spec"},
    {"--spec-draft-hf= -hfd= -hfrd= --hf-repo-draft= $SPEC_DRAFT_HF_REPO $HFD_REPO", LLAMA_SKIPPED,
     .text = "download the draft model with `sluice pull`, then name it with --draft"},
    {"--spec-draft-n-min= --spec-draft-p-*= --spec-ngram-*= --draft-min= --draft-n-min= --draft-p-*= -lcs= "
     "--lookup-cache-static= -lcd= --lookup-cache-dynamic=",
     LLAMA_SKIPPED, .text = "sluice measures which drafts pay, and how many"},
    {"--spec-draft-cpu-moe -cmoed --cpu-moe-draft --spec-draft-backend-sampling --no-spec-draft-backend-sampling "
     "--spec-*= -td= --threads-draft= -tbd= --threads-batch-draft= -Cd= --cpu-mask-draft= -Crd= --cpu-range-draft= "
     "--cpu-strict-draft= --prio-draft= --poll-draft= -Cbd= --cpu-mask-batch-draft= -Crbd= --cpu-range-batch-draft= "
     "--cpu-strict-batch-draft= --prio-batch-draft= --poll-batch-draft= -otd= --override-tensor-draft= -ncmoed= "
     "--n-cpu-moe-draft= -devd= --device-draft= -ngld= --gpu-layers-draft= --n-gpu-layers-draft= -ctkd= "
     "--cache-type-k-draft= -ctvd= --cache-type-v-draft= -cd= --ctx-size-draft=",
     LLAMA_SKIPPED, .text = "a draft model has no settings of its own, and computes on the CPU"},
    {"--metrics $ENDPOINT_METRICS", LLAMA_SKIPPED, .text = "/metrics is always served"},
    {"--props --slots --no-slots $ENDPOINT_PROPS $ENDPOINT_SLOTS", LLAMA_SKIPPED,
     .text = "/props and /status are always served, to read"},
    {"--ui --no-ui --webui --no-webui --ui-config*= --webui-config*= --ui-mcp-proxy --no-ui-mcp-proxy "
     "--webui-mcp-proxy --no-webui-mcp-proxy --tools= --path= $STATIC_PATH",
     LLAMA_SKIPPED, .text = "it is for llama-server's web page"},
    {"--log-disable --log-colors? -lv= --verbosity= --log-verbosity= --log-prefix --no-log-prefix --log-timestamps "
     "--no-log-timestamps --perf --no-perf LLAMA_LOG_COLORS LLAMA_LOG_VERBOSITY",
     LLAMA_SKIPPED, .text = "the log has one form; see --verbose"},
    {"--offline LLAMA_OFFLINE -hft= --hf-token=", LLAMA_SKIPPED,
     .text = "only `sluice pull` downloads, and it reads HF_TOKEN"},
    {"--mmproj-auto --no-mmproj --no-mmproj-auto --mmproj-offload --no-mmproj-offload --image-min-tokens= "
     "--image-max-tokens= --media-path= --tts-use-guide-tokens --pooling= --embd-normalize=",
     LLAMA_SKIPPED, .text = "sluice only generates text from text"},
    {"--models-max= --models-autoload --no-models-autoload", LLAMA_SKIPPED, .text = "a server has one model"},

    {"-hf -hfr --hf-repo -hff --hf-file -mu --model-url -dr --docker-repo --fim-qwen-* --gpt-oss-*", LLAMA_REFUSED,
     .text = "Download the model with `sluice pull OWNER/NAME[:QUANT]`, then give its name or path as MODEL."},
    {"--lora* --control-vector*", LLAMA_REFUSED, .text = "Merge the adapter into the model, and name the merged file."},
    {"-mm --mmproj -mmu --mmproj-url -mv --model-vocoder -hfv -hfrv --hf-repo-v -hffv --hf-file-v "
     "--vision-gemma-* --embedding --embeddings --embd-gemma-default --rerank --reranking",
     LLAMA_REFUSED, .text = "It only generates text from text; leave this out to do that."},
    {"--rope-* --yarn-* --override-kv", LLAMA_REFUSED,
     .text = "It takes a model's settings from its files: leave this out, or use files that have the setting."},
    {"--grammar --grammar-file -j --json-schema -jf --json-schema-file", LLAMA_REFUSED,
     .text = "Send a JSON schema in each request's response_format."},
    {"-l --logit-bias -r --reverse-prompt", LLAMA_REFUSED, .text = "Send logit_bias or stop in each request."},
    {"--chat-template", LLAMA_REFUSED,
     .text = "Leave it out for the model's own template, or give one with --chat-template-file."},
    {"--ssl-key-file --ssl-cert-file --api-prefix", LLAMA_REFUSED,
     .text = "Put a reverse proxy in front of the server for this."},
    {"--models-dir --models-preset", LLAMA_REFUSED, .text = "Start a server for each model, each with its own --port."},
    {"--list-devices", LLAMA_REFUSED, .text = "`nvidia-smi -L` lists the cards that --gpu N can name."},
    {"--license -cl --cache-list --completion-bash", LLAMA_REFUSED, .text = "`sluice --help` lists what it does."},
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
        if (fnmatch(swap->theirs, value, 0) == 0)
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
