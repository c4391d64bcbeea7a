/* What this machine, and the container around the process, can give it.
 * `root` is put before /proc and /sys: "" but in tests. */
#pragma once

#include "io/base.h"

/* Memory that can be taken without swapping or meeting a cgroup's limit. Page cache and ZFS's ARC count as free. */
uint64_t host_available_bytes(const char *root);

/* The machine's, whatever a cgroup allows; 0 if the kernel does not say. */
uint64_t host_total_bytes(const char *root);

/* The limits on the process, each HOST_UNLIMITED if there is none: its cgroups' on memory and on whole cores, and its
 * own on locked memory and on address space. */
#define HOST_UNLIMITED UINT64_MAX
uint64_t host_limit_bytes(const char *root);
uint64_t host_quota_cores(const char *root);
uint64_t host_lockable_bytes(const char *root);
uint64_t host_address_bytes(const char *root);

/* The share of the last ten seconds in which some task waited for memory; 0 if the kernel does not say. */
unsigned host_stall_percent(const char *root);

/* Physical cores within the affinity mask, and no more than the CPU quota pays for. At least 1. */
unsigned host_core_count(const char *root);

uint64_t process_resident_bytes(void);
uint64_t process_peak_resident_bytes(void);
