#include "io/log.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <utf8proc.h>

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

void log_disarm(char *text)
{
    while (*text) {
        utf8proc_int32_t character;
        utf8proc_ssize_t size = utf8proc_iterate((const utf8proc_uint8_t *)text, (ssize_t)strnlen(text, 4), &character);
        if (size > 0 && utf8proc_category(character) != UTF8PROC_CATEGORY_CC)
            text += size;
        else
            *text++ = '?';
    }
}

void log_line(const char *format, ...)
{
    char line[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    log_disarm(line);

    pthread_mutex_lock(&logger.lock);
    if (logger.sink)
        logger.sink(logger.context, line);
    else
        fprintf(stderr, "sluice: %s\n", line);
    pthread_mutex_unlock(&logger.lock);
}
