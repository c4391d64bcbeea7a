#include "io/log.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>

static struct {
    pthread_mutex_t lock;
    log_sink *sink;
    void *context;
} logger = {.lock = PTHREAD_MUTEX_INITIALIZER};

void log_redirect(log_sink *sink, void *context)
{
    pthread_mutex_lock(&logger.lock);
    logger.sink = sink;
    logger.context = context;
    pthread_mutex_unlock(&logger.lock);
}

void log_line(const char *format, ...)
{
    char line[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    for (char *at = line; *at; at++)
        if ((unsigned char)*at < ' ' || *at == 0x7f)
            *at = '?';

    pthread_mutex_lock(&logger.lock);
    if (logger.sink)
        logger.sink(logger.context, line);
    else
        fprintf(stderr, "sluice: %s\n", line);
    pthread_mutex_unlock(&logger.lock);
}
