/* What a machine's set-up shows will slow reading down, before anything is measured. `drives` and `doctor` both tell of
 * it. Findings are JSON objects, gathered in a list, and name no path of the user's. */
#pragma once

#include <jansson.h>

#include "io/topology.h"

#define HUGE_PAGE_SETTING "sys/kernel/mm/transparent_hugepage/enabled"

/* A note costs little, or may be meant so. */
enum level { LEVEL_OK, LEVEL_NOTE, LEVEL_WARNING };

/* The first two are whole sentences. The command may be NULL; its words in capitals are the user's to fill in. */
struct remedy {
    const char *cost, *cure, *command;
};

/* Adds an object with "level" and "finding", and "cost", "cure" and "command" from the remedy, or null. */
void finding_add(json_t *findings, enum level level, const struct remedy *remedy, const char *format, ...)
    PRINTF_LIKE(4);

/* Empty if the member is null. */
const char *finding_text(const json_t *finding, const char *key);

/* Each adds a finding for each trouble, and none if all is well. `root` is as for io/topology.h. */
void find_storage_troubles(json_t *findings, const struct topology *topology, bool reads_directly);
void find_huge_page_trouble(json_t *findings, const char *root);
void find_memlock_trouble(json_t *findings, const char *root);
