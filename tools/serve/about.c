/* What the server is, and which model it has. */
#include <string.h>

#include "tools/report.h"
#include "tools/serve/routes.h"

/* With OpenAI's fields and Anthropic's, and the context's size where llama-server and vLLM have it. */
static json_t *describe_model(const struct server *server)
{
    char created[32];
    strftime(created, sizeof created, "%FT%TZ", gmtime_r(&(time_t){server->opened_s}, &(struct tm){0}));
    json_int_t context_tokens = sluice_context_tokens(server->model);
    /* clang-format off */
    return json_pack("{ss ss sI ss ss ss ss ss sI s{sI sI}}",
        "id", server->model_name,
        "object", "model",
        "created", (json_int_t)server->opened_s,
        "owned_by", "sluice",
        "type", "model",
        "display_name", server->model_name,
        "created_at", created,
        "lifecycle", "active",
        "max_model_len", context_tokens,
        "meta", "n_ctx", context_tokens, "n_vocab", (json_int_t)sluice_vocabulary_size(server->model));
    /* clang-format on */
}

bool serve_models(struct call *call)
{
    const char *name = call->server->model_name;
    call_send_json(call, HTTP_OK,
                   json_pack("{ss s[o] sb ss ss}", "object", "list", "data", describe_model(call->server), "has_more",
                             false, "first_id", name, "last_id", name));
    return true;
}

/* Any name is served, so any name is found. */
bool serve_model(struct call *call)
{
    call_send_json(call, HTTP_OK, describe_model(call->server));
    return true;
}

static json_t *describe_defaults(const struct server *server)
{
    const sluice_sampling *sampling = &server->defaults.sampling;
    bool penalises = server->arguments->repeat_last_n != 0;
    json_int_t window = penalises && sampling->penalty_window == 0 ? -1 : (json_int_t)sampling->penalty_window;
    /* clang-format off */
    return json_pack("{sf sI sf sf sf sI sf sf sI sI}",
        "temperature", sampling->temperature,
        "top_k", (json_int_t)sampling->top_k,
        "top_p", sampling->top_p,
        "min_p", sampling->min_p,
        "repeat_penalty", sampling->repeat_penalty,
        "repeat_last_n", window,
        "presence_penalty", sampling->presence_penalty,
        "frequency_penalty", sampling->frequency_penalty,
        "seed", (json_int_t)server->arguments->seed,
        "n_predict", (json_int_t)server->arguments->token_count);
    /* clang-format on */
}

static json_t *string_of(const char *text)
{
    return text ? json_lenient_string(text, strlen(text)) : json_string("");
}

bool serve_props(struct call *call)
{
    const struct server *server = call->server;
    json_int_t context_tokens = sluice_context_tokens(server->model);
    sluice_layout layout = sluice_get_layout(server->model);
    /* clang-format off */
    call_send_json(call, HTTP_OK, json_pack("{so ss sI ss ss sf sf sI so s{sI so} s{sb sb} ss ss+}",
        "model_path", string_of(server->model_path),
        "model_alias", server->model_name,
        "n_ctx", context_tokens,
        "kv", layout.kv,
        "trunk", layout.trunk,
        "expert_top_p", layout.expert_top_p,
        "prefer_cached", layout.prefer_cached,
        "total_slots", (json_int_t)server->parallel,
        "chat_template", string_of(sluice_chat_template(server->model)),
        "default_generation_settings", "n_ctx", context_tokens, "params", describe_defaults(server),
        "modalities", "vision", false, "audio", false,
        "drafts", layout.drafts,
        "build_info", "sluice ", sluice_version()));
    /* clang-format on */
    return true;
}
