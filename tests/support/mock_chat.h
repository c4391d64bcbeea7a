/* A stand-in for `sluice serve` on a loopback port, as `sluice chat` sees it. Failures end the test.
 *
 * It answers "Answer N." to its Nth chat completion, unless the last message is one of these words:
 *   think   reasoning comes first        hostile   the text has escape sequences
 *   stall   it stops after one word      queue     it says nothing          (both until the client hangs up)
 *   refuse  status 400                   fail      an error in the stream   vanish   the stream just ends */
#pragma once

#include <jansson.h>
#include <stdatomic.h>

struct mock_chat {
    char port[8];
    const char *model_path, *key; /* the test may set them between runs; no key is asked for by default */
    atomic_uint request_count, hangup_count;
    json_t *requests[32];
};

extern struct mock_chat mock_chat;

/* A suite's .init and .fini. */
void mock_chat_start(void);
void mock_chat_stop(void);

/* Holds a port that refuses connections, in place of the mock's. */
void mock_chat_go_deaf(void);

/* The latest request's messages, as "user:Hi|assistant:Answer 1.|user:More". */
const char *mock_chat_transcript(void);
