/* Has the kernel refuse things to the calling thread and its children, as containers and some file systems do. */
#pragma once

void refuse_system_call(long number, int reason);

/* Opening with O_DIRECT fails with EINVAL. */
void refuse_direct_open(void);

/* It succeeds, and reading the first block then fails with EINVAL. */
void refuse_first_direct_read(void);

/* Leaves 64 KiB of memlock limit, and no right to exceed it after exec. */
void refuse_locked_memory(void);

/* Has pread() of that descriptor hang, until the one that is returned is closed. -1 if the kernel cannot. */
int hold_reads_of(int fd);
