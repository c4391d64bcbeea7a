/* A library to preload. It numbers allocations, mappings and threads from 1, whoever asks for them within main(), and
 * refuses those that $REFUSED names as "FIRST LAST". On standard error it says whose the first was, and in the end how
 * many there were. */
#include <dlfcn.h>
#include <errno.h>
#include <fnmatch.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static atomic_long asked_count;
static long first_refused, last_refused;
static bool is_counting;
static _Thread_local bool is_spared __attribute__((tls_model("initial-exec")));

/* dprintf() would allocate. */
static void say(const char *line)
{
    if (write(STDERR_FILENO, line, strlen(line)) < 0)
        abort();
}

static bool refuses(const char *function, const char *caller)
{
    long number = is_counting && !is_spared ? ++asked_count : -1;
    if (number < first_refused || number > last_refused)
        return false;
    Dl_info found;
    if (number == first_refused && dladdr(caller, &found)) {
        char line[256];
        snprintf(line, sizeof line, "shim: refused %s to %s+%#tx\n", function, basename(found.dli_fname),
                 caller - (const char *)found.dli_fbase);
        say(line);
    }
    errno = ENOMEM;
    return true;
}

#define NEXT(function) ((__typeof__(function) *)next_named(#function, &next))

static void *next_named(const char *name, void *_Atomic *known)
{
    if (!*known)
        *known = dlsym(RTLD_NEXT, name);
    return *known;
}

typedef int main_function(int argc, char **argv, char **environment);
static main_function *program_main;

static int count_through_main(int argc, char **argv, char **environment)
{
    char *text = getenv("REFUSED"), line[64];
    first_refused = text ? strtol(text, &text, 10) : 0;
    last_refused = text ? strtol(text, NULL, 10) : 0;
    is_counting = true;
    int exit_status = program_main(argc, argv, environment);
    is_counting = false;
    snprintf(line, sizeof line, "shim: asked %ld times\n", (long)asked_count);
    say(line);
    return exit_status;
}

/* Constructors are spared, as those of CUDA's runtime do not look at what malloc() returns. */
int start_main(main_function *entry, int argc, char **argv, void *init, void *fini, void *loader_fini,
               void *stack_end) __asm__("__libc_start_main");

int start_main(main_function *entry, int argc, char **argv, void *init, void *fini, void *loader_fini, void *stack_end)
{
    __typeof__(start_main) *next = dlsym(RTLD_NEXT, "__libc_start_main");
    program_main = entry;
    return next(count_through_main, argc, argv, init, fini, loader_fini, stack_end);
}

/* AddressSanitizer calls this in each new thread, and aborts if it fails. */
int pthread_getattr_np(pthread_t th, pthread_attr_t *attr)
{
    static void *_Atomic next;
    is_spared = true;
    int failure = NEXT(pthread_getattr_np)(th, attr);
    is_spared = false;
    return failure;
}

/* NULL without the sanitizers. */
void stop_seeing_leaks(void) __asm__("__lsan_disable") __attribute__((weak));
void see_leaks(void) __asm__("__lsan_enable") __attribute__((weak));

/* glibc's leaks its earlier allocations when a later one fails. */
int fnmatch(const char *pattern, const char *name, int flags)
{
    static void *_Atomic next;
    if (stop_seeing_leaks)
        stop_seeing_leaks();
    int result = NEXT(fnmatch)(pattern, name, flags);
    if (see_leaks)
        see_leaks();
    return result;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): both lists bring their own */
#define INTERPOSE(type, function, parameters, arguments, failure)                                      \
    type function parameters                                                                           \
    {                                                                                                  \
        static void *_Atomic next;                                                                     \
        return refuses(#function, __builtin_return_address(0)) ? (failure) : NEXT(function) arguments; \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

/* clang-format off */
INTERPOSE(void *, malloc, (size_t size), (size), NULL)
INTERPOSE(void *, calloc, (size_t nmemb, size_t size), (nmemb, size), NULL)
INTERPOSE(void *, realloc, (void *ptr, size_t size), (ptr, size), NULL)
INTERPOSE(void *, reallocarray, (void *ptr, size_t nmemb, size_t size), (ptr, nmemb, size), NULL)
INTERPOSE(void *, aligned_alloc, (size_t alignment, size_t size), (alignment, size), NULL)
INTERPOSE(int, posix_memalign, (void **memptr, size_t alignment, size_t size), (memptr, alignment, size), ENOMEM)
INTERPOSE(char *, strdup, (const char *s), (s), NULL)
INTERPOSE(char *, strndup, (const char *string, size_t n), (string, n), NULL)
INTERPOSE(void *, mmap, (void *addr, size_t len, int prot, int flags, int fd, off_t offset),
          (addr, len, prot, flags, fd, offset), MAP_FAILED)
INTERPOSE(int, pthread_create, (pthread_t *newthread, const pthread_attr_t *attr, void *(*start_routine)(void *), void *arg),
          (newthread, attr, start_routine, arg), EAGAIN)
/* clang-format on */
