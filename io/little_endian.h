/* Numbers in stored files, at any alignment. */
#pragma once

#include <stdint.h>
#include <string.h>

static inline uint64_t little_load(const uint8_t *bytes, size_t size)
{
    uint64_t value = 0;
    for (size_t i = 0; i < size; i++)
        value |= (uint64_t)bytes[i] << 8 * i;
    return value;
}

static inline void little_store(uint8_t *bytes, size_t size, uint64_t value)
{
    for (size_t i = 0; i < size; i++)
        bytes[i] = (uint8_t)(value >> 8 * i);
}

static inline double little_load_double(const uint8_t *bytes)
{
    uint64_t bits = little_load(bytes, sizeof bits);
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline void little_store_double(uint8_t *bytes, double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    little_store(bytes, sizeof bits, bits);
}
