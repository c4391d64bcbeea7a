/* Answers a conversation greedily: ask MODEL '[{"role": "user", "content": "Hello"}]' */
#include <stdio.h>

#include "sluice.h"

int main(int argc, char **argv)
{
    if (argc != 3)
        return fputs("Usage: ask MODEL MESSAGES\n", stderr), 2;
    sluice_error error;
    sluice_model *model = NULL;
    sluice_request *request = NULL;
    sluice_scheduler *scheduler = NULL;
    sluice_ask ask = {.messages = argv[2], .reasoning = "none", .max_tokens = 64};
    bool ok = sluice_open(argv[1], NULL, &model, &error) == SLUICE_OK &&
              sluice_request_create(model, &ask, &request, &error) == SLUICE_OK &&
              sluice_scheduler_start(model, NULL, &scheduler, &error) == SLUICE_OK &&
              sluice_request_start(request, scheduler, &error) == SLUICE_OK;

    for (sluice_event event = {0}; ok && event.kind != SLUICE_EVENT_END;) {
        ok = sluice_request_next(request, 1, &event, &error) == SLUICE_OK;
        if (ok && event.kind == SLUICE_EVENT_TEXT)
            fwrite(event.text.bytes, 1, event.text.size, stdout);
    }
    fprintf(ok ? stdout : stderr, "%s\n", ok ? "" : error.message);

    if (request)
        sluice_request_free(request);
    if (scheduler)
        sluice_scheduler_stop(scheduler);
    sluice_close(model);
    return !ok;
}
