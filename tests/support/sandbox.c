#include "tests/support/sandbox.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "io/weight_file.h"

/* Takes the action if the low half of the call's argument, masked, has a value. Returns what seccomp() does. */
static int filter_when(long number, unsigned argument, uint32_t mask, uint32_t value, uint32_t action)
{
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, (uint32_t)number, 0, 4),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS,
                 (uint32_t)(offsetof(struct seccomp_data, args) + argument * sizeof(uint64_t))),
        BPF_STMT(BPF_ALU | BPF_AND | BPF_K, mask),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, action),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {COUNT_OF(filter), filter};
    unsigned long flags = action == SECCOMP_RET_USER_NOTIF ? SECCOMP_FILTER_FLAG_NEW_LISTENER : 0;
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ? -1
                                                  : (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program);
}

static void refuse_when(long number, unsigned argument, uint32_t mask, uint32_t value, int reason)
{
    if (filter_when(number, argument, mask, value, SECCOMP_RET_ERRNO | (uint32_t)reason) != 0)
        abort();
}

int hold_reads_of(int fd)
{
    return filter_when(SYS_pread64, 0, UINT32_MAX, (uint32_t)fd, SECCOMP_RET_USER_NOTIF);
}

void refuse_system_call(long number, int reason)
{
    refuse_when(number, 0, 0, 0, reason);
}

void refuse_direct_open(void)
{
    refuse_when(SYS_openat, 2, O_DIRECT, O_DIRECT, EINVAL);
}

void refuse_first_direct_read(void)
{
    refuse_when(SYS_pread64, 2, UINT32_MAX, BLOCK_BYTES, EINVAL);
}

void refuse_locked_memory(void)
{
    prctl(PR_CAPBSET_DROP, CAP_IPC_LOCK); /* it fails for those who do not have it */
    if (setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){64 * KIB, 64 * KIB}) != 0)
        abort();
}
