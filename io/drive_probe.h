/* Measures how fast files can be read: at random places all over them but for their holes, into huge pages. */
#pragma once

#include "io/drive.h"
#include "io/histogram.h"
#include "io/topology.h"

/* The most memory that a probe has any use for. */
#define PROBE_MEMORY_BYTES (64 * MIB)

struct drive_rate {
    double bytes_per_s;
    bool cached; /* the disks delivered much less than was read, so this is not their rate */
};

/* The best rate of a few request sizes and depths, in about `seconds` in all, with up to `memory_bytes` of its own. The
 * drive must be idle, and is left as it was. */
status drive_best_rate(struct drive *drive, const struct weight_file *files, size_t file_count, size_t memory_bytes,
                       double seconds, struct drive_rate *rate, struct error *error);

/* For a drive that has nothing to read yet. The first fills a new file with noise, a multiple of 64 KiB that no file
 * system can compress, and returns 0 or an errno. The second is drive_best_rate() on a drive of its own. */
int drive_write_sample(int fd, uint64_t bytes);
status drive_time_sample(enum io_mode io, const struct weight_file *file, size_t memory_bytes, double seconds,
                         double *bytes_per_s, struct error *error);

/* The rest is for those who choose the settings themselves. One thread at a time may use a probe. */
struct probe;

/* The files outlive the probe. `root` is as for io/topology.h. */
status probe_open(const char *root, const struct weight_file *files, size_t file_count, size_t memory_bytes,
                  struct probe **result, struct error *error);
void probe_close(struct probe *probe);

const struct topology *probe_topology(const struct probe *probe);

/* How much there is to read. */
uint64_t probe_data_bytes(const struct probe *probe);

struct probe_setting {
    uint32_t request_bytes, depth;
    double seconds;
    bool pin;                                    /* registers the memory: the drive then serves this probe alone */
    void (*tick)(void *context, uint32_t bytes); /* after each read, or NULL */
    void *context;
};

struct probe_result {
    uint32_t request_bytes, depth; /* as asked, unless memory is short or so many reads would far outlast the time */
    uint64_t bytes;
    double bytes_per_s;
    double cpu_s;          /* of the whole process */
    bool counted;          /* whether the disks say what they delivered */
    uint64_t device_bytes; /* and how much, to any process */
    struct histogram latency;
};

status probe_run(struct probe *probe, struct drive *drive, struct probe_setting setting, struct probe_result *result,
                 struct error *error);

/* As `cached` above, for all of the probe's runs together. */
bool probe_met_cache(const struct probe *probe);
