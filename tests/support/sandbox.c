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

#include "io/weight_file.h"

/* Refuses the call if the low half of an argument, masked, has a value. */
static void refuse_when(long number, unsigned argument, uint32_t mask, uint32_t value, int reason)
{
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, (uint32_t)number, 0, 4),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS,
                 (uint32_t)(offsetof(struct seccomp_data, args) + argument * sizeof(uint64_t))),
        BPF_STMT(BPF_ALU | BPF_AND | BPF_K, mask),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | (uint32_t)reason),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {COUNT_OF(filter), filter};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) != 0)
        abort();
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
