#include "engine/text/byte_level.h"

/* Printable Latin-1 stands for itself. The other bytes, in three runs, take the characters from U+0100 on. */
enum {
    DELETE = 0x7f,
    NO_BREAK_SPACE = 0xa0,
    SOFT_HYPHEN = 0xad,
    FOR_NUL = 0x100,
    FOR_DELETE = FOR_NUL + ' ' + 1,
    FOR_SOFT_HYPHEN = FOR_DELETE + NO_BREAK_SPACE - DELETE + 1,
};

static unsigned character_of(uint8_t byte)
{
    if (byte <= ' ')
        return FOR_NUL + byte;
    if (byte >= DELETE && byte <= NO_BREAK_SPACE)
        return FOR_DELETE + byte - DELETE;
    return byte == SOFT_HYPHEN ? FOR_SOFT_HYPHEN : byte;
}

/* Arbitrary for a character that stands for no byte. */
static uint8_t byte_of(unsigned character)
{
    if (character < FOR_DELETE)
        return character % FOR_NUL;
    return character == FOR_SOFT_HYPHEN ? SOFT_HYPHEN : character - FOR_DELETE + DELETE;
}

size_t byte_level_spell(uint8_t byte, char spelling[2])
{
    unsigned character = character_of(byte);
    if (character < 0x80) {
        spelling[0] = (char)character;
        return 1;
    }
    spelling[0] = (char)(0xc0 | character >> 6);
    spelling[1] = (char)(0x80 | (character & 0x3f));
    return 2;
}

bool byte_level_read(const char *spelling, size_t size, char *bytes, size_t *byte_count)
{
    size_t count = 0;
    for (size_t at = 0; at < size;) {
        unsigned character = (uint8_t)spelling[at++];
        if (character > ' ' && character < DELETE) {
            bytes[count++] = (char)character;
            continue;
        }
        if (character < 0xc2 || character > 0xdf || at == size || (spelling[at] & 0xc0) != 0x80)
            return false;
        character = (character & 0x1f) << 6 | (spelling[at++] & 0x3f);
        uint8_t byte = byte_of(character);
        if (character_of(byte) != character)
            return false;
        bytes[count++] = (char)byte;
    }
    *byte_count = count;
    return true;
}
