#include "tools/chat/client.h"

#include <stdlib.h>
#include <string.h>

#include "io/text_file.h"
#include "tools/interrupt.h"

enum { HELD_LIMIT_BYTES = 16 * MIB, KEY_FILE_LIMIT_BYTES = MIB, POLL_MS = 50 };

static status add_header(struct client *client, const char *name, const char *value, size_t size, struct error *error)
{
    char *line;
    if (asprintf(&line, "%s%.*s", name, (int)size, value) < 0)
        return FAIL_NO_MEMORY(error);
    struct curl_slist *longer = curl_slist_append(client->headers, line);
    free(line);
    client->headers = longer ? longer : client->headers;
    return longer ? OK : FAIL_NO_MEMORY(error);
}

static status add_key(struct client *client, const char *key, const char *separators, struct error *error)
{
    size_t size = strcspn(key, separators);
    while (size > 0 && strchr(" \t", key[size - 1]))
        size--;
    return add_header(client, "Authorization: Bearer ", key, size, error);
}

static status add_key_from_file(struct client *client, const char *path, struct error *error)
{
    char *text;
    size_t size;
    TRY(file_read_text(path, KEY_FILE_LIMIT_BYTES, &text, &size, error));
    const char *key = text;
    while (*(key += strspn(key, " \t\r\n")) == '#')
        key += strcspn(key, "\r\n");
    status result =
        *key ? add_key(client, key, "\r\n", error) : FAIL(error, "%s has no key. Write one on its first line.", path);
    free(text);
    return result;
}

status client_open(struct client *client, const struct arguments *arguments, struct error *error)
{
    *client = (struct client){0};
    const char *host = arguments->host;
    if (strpbrk(host, "/@?# ") || strlen(host) > 255)
        return MISUSE(error, "--host takes a name or an address, such as 127.0.0.1, but got \"%s\".", host);
    bool needs_brackets = strchr(host, ':') && host[0] != '[';
    snprintf(client->address, sizeof client->address, needs_brackets ? "http://[%s]:%d" : "http://%s:%d", host,
             (int)arguments->port);
    TRY(add_header(client, "Content-Type: application/json", "", 0, error));
    TRY(add_header(client, "Expect:", "", 0, error));
    if (arguments->api_keys.count > 0)
        return add_key(client, arguments->api_keys.items[0], ",\r\n", error);
    return arguments->api_key_file ? add_key_from_file(client, arguments->api_key_file, error) : OK;
}

void client_close(struct client *client)
{
    curl_slist_free_all(client->headers);
}

status client_check(const json_t *data, struct error *error)
{
    const json_t *fault = json_object_get(data, "error");
    if (!fault || json_is_null(fault))
        return OK;
    const char *message = json_string_value(json_is_object(fault) ? json_object_get(fault, "message") : fault);
    return FAIL(error, "The server says: %s", message ? message : "an error, and no more. See its log.");
}

struct exchange {
    struct call *call;
    CURL *curl;
    char *held; /* of a stream, the line that is not yet whole; else the body */
    size_t held_size;
    status result;
    struct error *error;
};

static status take_line(struct exchange *exchange, const char *line, size_t size)
{
    static const char field[] = "data:";
    if (size < strlen(field) || memcmp(line, field, strlen(field)) != 0)
        return OK;
    line += strlen(field);
    size -= strlen(field);
    json_t *data = json_loadb(line, size, JSON_ALLOW_NUL, NULL);
    if (!data && !memmem(line, size, "[DONE]", strlen("[DONE]")))
        return FAIL(exchange->error, "The server sent an event that is not JSON. Check that --port is sluice's.");
    status result = data ? exchange->call->on_event(exchange->call->context, data, exchange->error) : OK;
    json_decref(data);
    return result;
}

static status take(struct exchange *exchange, const char *bytes, size_t size)
{
    if (exchange->held_size + size > HELD_LIMIT_BYTES)
        return FAIL(exchange->error, "The server's reply has no end. Check that --port is sluice's.");
    char *held = realloc(exchange->held, exchange->held_size + size + 1);
    if (!held)
        return FAIL_NO_MEMORY(exchange->error);
    exchange->held = held;
    memcpy(held + exchange->held_size, bytes, size);
    exchange->held_size += size;

    curl_easy_getinfo(exchange->curl, CURLINFO_RESPONSE_CODE, &exchange->call->http_status);
    if (exchange->call->http_status != 200 || !exchange->call->on_event)
        return OK;
    char *line = held, *end = held + exchange->held_size;
    for (char *newline; (newline = memchr(line, '\n', (size_t)(end - line))); line = newline + 1)
        TRY(take_line(exchange, line, (size_t)(newline - line)));
    exchange->held_size = (size_t)(end - line);
    memmove(held, line, exchange->held_size);
    return OK;
}

static size_t on_body(char *bytes, size_t size, size_t count, void *context)
{
    struct exchange *exchange = context;
    exchange->result = take(exchange, bytes, size * count);
    return exchange->result == OK ? size * count : 0;
}

static void configure(const struct client *client, struct exchange *exchange, const char *body)
{
    CURL *curl = exchange->curl;
    char url[sizeof client->address + 64];
    snprintf(url, sizeof url, "%s%s", client->address, exchange->call->route);
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_PROXY, "");
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, (long)(exchange->call->timeout_s * 1000));
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, client->headers);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, exchange);
    if (body)
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS, body);
}

static status transfer(const struct client *client, CURLM *multi, struct exchange *exchange, struct error *error)
{
    struct call *call = exchange->call;
    int count;
    while (curl_multi_perform(multi, &count) == CURLM_OK && count > 0) {
        TRY(interrupt_check(error));
        if (call->on_idle)
            TRY(call->on_idle(call->context, error));
        curl_multi_poll(multi, NULL, 0, POLL_MS, NULL);
    }
    TRY(exchange->result);
    curl_easy_getinfo(exchange->curl, CURLINFO_RESPONSE_CODE, &call->http_status);
    const CURLMsg *outcome = curl_multi_info_read(multi, &count);
    CURLcode code = outcome ? outcome->data.result : CURLE_OUT_OF_MEMORY;
    if (code != CURLE_OK)
        return FAIL(error, "%s %s: %s. Start `sluice serve`, or check --host and --port.",
                    call->http_status ? "Lost the server at" : "No server answers at", client->address,
                    curl_easy_strerror(code));
    call->reply = exchange->held ? json_loadb(exchange->held, exchange->held_size, JSON_ALLOW_NUL, NULL) : NULL;
    if (call->http_status == 200)
        return OK;
    if (call->http_status == 401)
        return FAIL(error, "The server at %s wants one of its keys. Give it with --api-key.", client->address);
    TRY(client_check(call->reply, error));
    return FAIL(error, "%s%s gives HTTP status %ld. Check that --port is sluice's.", client->address, call->route,
                call->http_status);
}

status client_call(const struct client *client, struct call *call, struct error *error)
{
    struct exchange exchange = {.call = call, .curl = curl_easy_init(), .error = error};
    CURLM *multi = curl_multi_init();
    char *body = call->body ? json_dumps(call->body, JSON_COMPACT) : NULL;
    status result = exchange.curl && multi && (body || !call->body) ? OK : FAIL_NO_MEMORY(error);
    if (result == OK) {
        configure(client, &exchange, body);
        curl_multi_add_handle(multi, exchange.curl);
        result = transfer(client, multi, &exchange, error);
        curl_multi_remove_handle(multi, exchange.curl);
    }
    curl_easy_cleanup(exchange.curl);
    curl_multi_cleanup(multi);
    free(body);
    free(exchange.held);
    return result;
}
