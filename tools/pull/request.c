/* hub_get(): one request, its retries, and the sentence for each way it can fail. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "io/clock.h"
#include "io/log.h"
#include "io/units.h"
#include "tools/interrupt.h"
#include "tools/pull/hub.h"

static const double LONGEST_PAUSE_S = 30, LONGEST_RETRY_AFTER_S = 300;

struct attempt {
    struct hub *hub;
    struct hub_request *request;
    struct error *error;
    status verdict; /* of a callback that ended the attempt for good */
    uint64_t position, active_ns;
    bool body_began, stalled;
    char reason[CURL_ERROR_SIZE];
};

static long answer_code(const struct hub *hub)
{
    long code = 0;
    curl_easy_getinfo(hub->curl, CURLINFO_RESPONSE_CODE, &code);
    return code;
}

static const char *subject(const struct hub_request *request)
{
    return request->file ? request->file : request->repo;
}

static uint64_t end_of(const struct hub_request *request)
{
    return request->wanted_bytes ? request->wanted_bytes : request->size;
}

static status fail_other_file(const struct attempt *attempt)
{
    return FAIL(attempt->error,
                "%s answered with something other than the %s of %s. If the repository has just changed, run the "
                "command again; otherwise look for a proxy or a login page in the way.",
                attempt->hub->host, size_text(attempt->request->size).text, attempt->request->file);
}

/* Finds where in the file the body starts, and keeps another body, such as a login page, out of the download. */
static status begin_file(struct attempt *attempt)
{
    const struct hub_request *request = attempt->request;
    curl_off_t length = -1;
    curl_easy_getinfo(attempt->hub->curl, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &length);
    if (answer_code(attempt->hub) != 206)
        return length < 0 || (uint64_t)length == request->size ? OK : fail_other_file(attempt);
    struct curl_header *range;
    if (curl_easy_header(attempt->hub->curl, "Content-Range", 0, CURLH_HEADER, -1, &range) != CURLHE_OK)
        return fail_other_file(attempt);
    attempt->position = strtoull(range->value + strcspn(range->value, "0123456789"), NULL, 10);
    return attempt->position <= request->held_bytes ? OK : fail_other_file(attempt);
}

static status deliver(struct attempt *attempt, const char *bytes, size_t size)
{
    struct hub_request *request = attempt->request;
    if (request->file && !attempt->body_began)
        TRY(begin_file(attempt));
    attempt->body_began = true;
    uint64_t start = attempt->position;
    attempt->position += size;
    if (!request->file)
        return request->take(request->context, start, bytes, size, attempt->error);

    if (attempt->position > request->size)
        return fail_other_file(attempt);
    uint64_t held = request->held_bytes, end = MIN(attempt->position, end_of(request));
    if (end <= held) /* a server that ignores Range sends these again */
        return OK;
    TRY(request->take(request->context, held, bytes + (held - start), end - held, attempt->error));
    request->held_bytes = end;
    return OK;
}

static size_t on_body(char *bytes, size_t unit, size_t count, void *context)
{
    struct attempt *attempt = context;
    attempt->verdict = deliver(attempt, bytes, unit * count);
    attempt->active_ns = clock_ns(); /* after the write, for a slow disk is no stall */
    bool has_overrun = attempt->request->file && attempt->position > end_of(attempt->request);
    return attempt->verdict == OK && !has_overrun ? unit * count : 0;
}

static int on_tick(void *context, curl_off_t down_total, curl_off_t down, curl_off_t up_total, curl_off_t up)
{
    (void)down_total, (void)down, (void)up_total, (void)up;
    struct attempt *attempt = context;
    if (attempt->verdict == OK)
        attempt->verdict = interrupt_check(attempt->error);
    attempt->stalled = seconds_since(attempt->active_ns) > attempt->hub->patience.stall_s;
    return attempt->verdict != OK || attempt->stalled;
}

static CURLcode perform(struct attempt *attempt)
{
    const struct hub *hub = attempt->hub;
    const struct hub_request *request = attempt->request;
    bool at_endpoint = has_prefix(request->url, path_format("%s/", hub->endpoint.text).text);
    char range[48];
    int length = snprintf(range, sizeof range, "%" PRIu64 "-", request->held_bytes);
    if (request->wanted_bytes)
        snprintf(range + length, sizeof range - (size_t)length, "%" PRIu64, request->wanted_bytes - 1);

    curl_easy_setopt(hub->curl, CURLOPT_URL, request->url);
    curl_easy_setopt(hub->curl, CURLOPT_HTTPHEADER, at_endpoint ? hub->authorization : NULL);
    curl_easy_setopt(hub->curl, CURLOPT_RANGE, request->held_bytes || request->wanted_bytes ? range : NULL);
    curl_easy_setopt(hub->curl, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(hub->curl, CURLOPT_WRITEDATA, attempt);
    curl_easy_setopt(hub->curl, CURLOPT_XFERINFOFUNCTION, on_tick);
    curl_easy_setopt(hub->curl, CURLOPT_XFERINFODATA, attempt);
    curl_easy_setopt(hub->curl, CURLOPT_NOPROGRESS, 0L);
    curl_easy_setopt(hub->curl, CURLOPT_ERRORBUFFER, attempt->reason);
    CURLcode code = curl_easy_perform(hub->curl);
    curl_easy_setopt(hub->curl, CURLOPT_NOPROGRESS, 1L);
    curl_easy_setopt(hub->curl, CURLOPT_ERRORBUFFER, NULL);

    if (attempt->stalled)
        snprintf(attempt->reason, sizeof attempt->reason, "nothing arrived for %g s", hub->patience.stall_s);
    else if (!attempt->reason[0])
        snprintf(attempt->reason, sizeof attempt->reason, "%s",
                 code == CURLE_OK ? "the answer ended early" : curl_easy_strerror(code));
    return code;
}

static status fail_refused(const struct attempt *attempt, long answer)
{
    const struct hub *hub = attempt->hub;
    struct hub_request *request = attempt->request;
    request->range_refused = answer == 416;
    if (answer == 401 || answer == 403)
        return FAIL(attempt->error,
                    "%s refused access to %s (HTTP %ld): it is gated, private or misspelt. Check the name, accept its "
                    "terms on its page, and %s.",
                    hub->host, request->repo, answer,
                    hub->authorization ? "check that the token (HF_TOKEN, or that of `hf auth login`) may read it"
                                       : "set HF_TOKEN to a token from https://huggingface.co/settings/tokens");
    if (answer == 404 && !request->file)
        return FAIL(attempt->error,
                    "%s has no repository %s (HTTP 404). Check the spelling, or set HF_TOKEN if it is private.",
                    hub->host, request->repo);
    return FAIL(attempt->error, "%s did not serve %s (HTTP %ld). Try again later, and check HF_ENDPOINT if it is set.",
                hub->host, subject(request), answer);
}

/* Fails unless another attempt may fare better. */
static status check_retryable(const struct attempt *attempt, CURLcode code)
{
    const struct hub *hub = attempt->hub;
    long answer = answer_code(hub);
    if (answer >= 400 && answer < 500 && answer != 408 && answer != 429)
        return fail_refused(attempt, answer);
    if (code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE)
        return FAIL(attempt->error,
                    "Cannot trust %s: %s. Install ca-certificates, or set CURL_CA_BUNDLE to the certificates of your "
                    "network.",
                    hub->host, attempt->reason);
    long sent_bytes = 0, proxy_answer = 0;
    curl_easy_getinfo(hub->curl, CURLINFO_REQUEST_SIZE, &sent_bytes);
    curl_easy_getinfo(hub->curl, CURLINFO_HTTP_CONNECTCODE, &proxy_answer);
    bool hopeless =
        code == CURLE_TOO_MANY_REDIRECTS || code == CURLE_UNSUPPORTED_PROTOCOL || code == CURLE_URL_MALFORMAT;
    if (hopeless || (!hub->reached && (sent_bytes == 0 || proxy_answer >= 300)))
        return FAIL(attempt->error,
                    "Cannot reach %s: %s. Check the network, set https_proxy if it needs a proxy, or name a mirror in "
                    "HF_ENDPOINT.",
                    hub->host, attempt->reason);
    return OK;
}

static status pause_before_retry(const struct attempt *attempt, unsigned failures)
{
    const struct hub *hub = attempt->hub;
    const struct hub_request *request = attempt->request;
    if (failures >= hub->patience.attempts)
        return FAIL(attempt->error, "Gave up on %s after %u attempts: %s. Run the same command later to go on.%s",
                    subject(request), failures, attempt->reason,
                    answer_code(hub) == 429 && !hub->authorization ? " Setting HF_TOKEN raises the rate limit." : "");
    curl_off_t asked_s = 0;
    curl_easy_getinfo(hub->curl, CURLINFO_RETRY_AFTER, &asked_s);
    double pause_s = MIN(hub->patience.first_pause_s * (1U << MIN(failures - 1, 20)), LONGEST_PAUSE_S);
    pause_s = MAX(pause_s, MIN((double)asked_s, LONGEST_RETRY_AFTER_S));
    if (request->pause)
        request->pause(request->context);
    log_line("%s: %s. Trying again in %s.", subject(request), attempt->reason, duration_text(pause_s).text);
    return interrupt_sleep(pause_s, attempt->error);
}

status hub_get(struct hub *hub, struct hub_request *request, struct error *error)
{
    for (unsigned failures = 0;;) {
        uint64_t held_before = request->held_bytes;
        struct attempt attempt = {.hub = hub, .request = request, .error = error, .active_ns = clock_ns()};
        CURLcode code = perform(&attempt);
        hub->reached |= answer_code(hub) != 0;
        TRY(attempt.verdict);
        if (request->file ? request->held_bytes == end_of(request) : code == CURLE_OK)
            return OK;
        TRY(check_retryable(&attempt, code));
        failures = request->held_bytes > held_before ? 1 : failures + 1;
        TRY(pause_before_retry(&attempt, failures));
        hub->retry_count++;
    }
}
