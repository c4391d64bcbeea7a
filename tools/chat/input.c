#include "tools/chat/input.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "io/text_file.h"
#include "tools/chat/editor.h"

#define QUOTES "\"\"\""
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

struct input {
    struct editor *editor; /* NULL if the input is piped */
    char *piped;
    size_t capacity;
};

status input_open(const char *state_folder, struct input **input, struct error *error)
{
    *input = calloc(1, sizeof **input);
    return *input ? editor_open(state_folder, &(*input)->editor, error) : FAIL_NO_MEMORY(error);
}

void input_close(struct input *input)
{
    if (!input)
        return;
    editor_close(input->editor);
    free(input->piped);
    free(input);
}

bool input_is_typed(const struct input *input)
{
    return input->editor;
}

static bool drop_start(struct line *line, const char *start)
{
    size_t size = strlen(start);
    if (line->size < size || memcmp(line->text, start, size) != 0)
        return false;
    line->text += size;
    line->size -= size;
    return true;
}

static bool drop_end(struct line *line, const char *end)
{
    size_t size = strlen(end);
    if (line->size < size || memcmp(line->text + line->size - size, end, size) != 0)
        return false;
    line->size -= size;
    return true;
}

static struct line next_line(struct input *input, bool is_first)
{
    struct line line = {.kind = LINE_END};
    if (input->editor) {
        line = editor_read(input->editor, is_first ? "> " : ". ");
    } else {
        ssize_t size = getline(&input->piped, &input->capacity, stdin);
        if (size >= 0)
            line = (struct line){LINE_TEXT, input->piped, (size_t)size};
    }
    drop_start(&line, BYTE_ORDER_MARK);
    drop_end(&line, "\n");
    drop_end(&line, "\r");
    return line;
}

/* Returns the kind of the last line. Marks within a paste are text. */
static enum line_kind gather(struct input *input, FILE *text, bool *is_one_line)
{
    struct line line = next_line(input, true);
    *is_one_line = false;
    if (line.kind != LINE_TEXT || memchr(line.text, '\n', line.size)) {
        if (line.kind == LINE_TEXT)
            fwrite(line.text, 1, line.size, text);
        return line.kind;
    }
    bool is_quoted = drop_start(&line, QUOTES);
    for (unsigned count = 1; line.kind == LINE_TEXT; line = next_line(input, false), count++) {
        bool goes_on = is_quoted ? !drop_end(&line, QUOTES) : drop_end(&line, "\\");
        bool is_bare_mark = is_quoted && line.size == 0 && (count == 1 || !goes_on);
        if (!is_bare_mark && ftell(text) > 0)
            fputc('\n', text);
        fwrite(line.text, 1, line.size, text);
        if (!goes_on) {
            *is_one_line = count == 1 && !is_quoted;
            return LINE_TEXT;
        }
    }
    return line.kind == LINE_END && !input->editor ? LINE_TEXT : line.kind;
}

status input_read(struct input *input, struct entry *entry, struct error *error)
{
    *entry = (struct entry){0};
    FILE *text = open_memstream(&entry->text, &entry->size);
    if (!text)
        return FAIL_NO_MEMORY(error);
    enum line_kind kind = gather(input, text, &entry->is_one_line);
    status result = ferror(stdin) ? FAIL(error, "Cannot read standard input: %s. Pipe text in.", strerror(errno)) : OK;
    if (fclose(text) != 0 || !entry->text)
        result = FAIL_NO_MEMORY(error);
    if (result == OK && !input->editor)
        result = text_check_narrow("-", entry->text, entry->size, error);
    if (result != OK || kind == LINE_END) {
        free(entry->text);
        entry->text = NULL;
    } else if (kind == LINE_CLEARED) {
        entry->text[entry->size = 0] = '\0';
    } else if (input->editor && entry->size > 0) {
        editor_remember(input->editor, entry->text);
    }
    return result;
}
