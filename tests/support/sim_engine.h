/* The whole engine over simulated drives, for tests/simulation: the smallest models, the jobs that they are given with
 * their reference bits, and the audits. It stands on tests/support/jobs.h. Failures end the test and name the seed. */
#pragma once

#include "tests/support/jobs.h"

enum { SIM_SCRIPT_COUNT = 10 };

extern const struct script sim_scripts[SIM_SCRIPT_COUNT];

/* Writes the models, and computes the references. */
void sim_prepare(void);
void sim_clean_up(void);

/* Starts the draws, and the time that the seed may take. A crash or a hang names it too. */
void sim_begin(uint64_t seed);
uint32_t sim_draw(uint32_t limit);

#define SIM_REQUIRE(condition, ...) ((condition) ? (void)0 : sim_fail(__VA_ARGS__))
void sim_fail(const char *format, ...) PRINTF_LIKE(1);

/* Opens the stage on a drawn model, with drawn memory and one or two drives. */
void sim_open(void);

/* With no scheduler running: gives the cache a drawn size and policy, and empties it. */
void sim_empty_cache(void);

/* All logits that a job of that script has seen, even if it did not end well, are the reference's. */
void sim_audit_bits(const struct trial_job *job, uint32_t script, bool is_whole);

/* With no scheduler running and the drives healed: every slot, block and state is accounted for. */
void sim_audit_model(void);

/* With the stage stopped: descriptors and memory are as after the first times. */
void sim_audit_process(void);
