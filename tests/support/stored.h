/* For tests of stored state. Failures end the test. */
#pragma once

#include <sys/types.h>

#include "io/base.h"

/* Keeps the log from now on. */
void listen_to_log(void);

/* How many of its lines hold `part`; "" counts all. */
unsigned logged(const char *part);

/* Makes permissions bind the calling thread and those that it starts, even if it is root. */
void obey_permissions(void);

/* Fails every write past `bytes` of a file, as a full disk would. UINT64_MAX lifts the limit. */
void limit_file_size(uint64_t bytes);

/* Runs `work` in a process of its own, where it must not assert. */
pid_t start_process(bool (*work)(uint32_t), uint32_t argument);

/* Waits for it, and asserts that `work` returned true. */
void await_process(pid_t process);
