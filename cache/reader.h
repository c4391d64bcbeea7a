/* Keeps the drives' queues full, by running the dispatcher on whichever thread is free.
 *
 * One thread, the leader, calls these functions. It starts and reaps reads itself whenever it is here, which saves two
 * wake-ups on the way of every miss; an I/O thread takes over while there is a backlog and the leader is computing. */
#pragma once

#include "cache/dispatch.h"

struct reader;

/* The storage and the arena outlive the reader. */
status reader_create(const struct storage *storage, struct arena *arena, struct reader **result, struct error *error);
/* Every transfer must have ended or be overdue. If one is, its drive and the arena are forsaken. */
void reader_destroy(struct reader *reader);

/* As in cache/dispatch.h. They take effect with the next commit or take. */
void reader_add(struct reader *reader, struct transfer *transfer);
void reader_hurry(struct reader *reader, struct transfer *transfer, enum urgency urgency);
bool reader_cancel(struct reader *reader, struct transfer *transfer);

void reader_commit(struct reader *reader);

/* A transfer that has ended, well or not, or one that is overdue: that has failed, and comes again if it ever ends.
 * NULL if there is none yet or, with `wait`, none under way but overdue ones. Whoever waits has asked for something
 * that no gate holds back. */
struct transfer *reader_take(struct reader *reader, bool wait, bool *has_ended);

void reader_set_pace(struct reader *reader, struct pace pace);

/* Reads from these drives whatever they hold. */
void reader_prefer(struct reader *reader, uint32_t drives);

/* With a watcher, even an empty one, the I/O thread sees every read land, so that latencies are true. */
void reader_watch(struct reader *reader, const struct read_watcher *watcher);

uint64_t reader_read_bytes(struct reader *reader);
void reader_drive_stats(struct reader *reader, uint32_t drive, struct drive_stats *stats);

/* Words a transfer's failure. */
status reader_explain(struct reader *reader, const struct transfer *transfer, struct error *error);

/* The same for work that lacks the memory which overdue transfers hold. */
status reader_explain_stall(struct reader *reader, struct error *error);
