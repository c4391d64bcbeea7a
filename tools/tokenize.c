/* sluice tokenize: the ids of a text, on one line. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "engine/text/tokenizer.h"
#include "io/text_file.h"
#include "tools/arguments.h"

static status open_tokenizer(const char *model, struct tokenizer **tokenizer, struct error *error)
{
    struct checkpoint *checkpoint;
    TRY(checkpoint_open(model, &checkpoint, error));
    status result = tokenizer_open(checkpoint, tokenizer, error);
    checkpoint_close(checkpoint);
    return result;
}

static status print_ids(const struct tokenizer *tokenizer, const char *text, size_t size, struct error *error)
{
    int32_t *tokens;
    size_t count;
    TRY(tokenizer_encode(tokenizer, text, size, ENCODE_PARSE_CONTROL, &tokens, &count, error));
    for (size_t i = 0; i < count; i++)
        printf(i ? " %d" : "%d", tokens[i]);
    putchar('\n');
    free(tokens);
    return OK;
}

static status print_file_ids(const struct tokenizer *tokenizer, const char *path, struct error *error)
{
    char *text;
    size_t size;
    TRY(file_read_text(path, GIB, &text, &size, error));
    status result = print_ids(tokenizer, text, size, error);
    free(text);
    return result;
}

status tokenize_command(const struct arguments *arguments, struct error *error)
{
    if (!arguments->prompt == !arguments->file)
        return MISUSE(error, "tokenize takes one text. Give either -f FILE or -p TEXT.");
    struct tokenizer *tokenizer;
    TRY(open_tokenizer(arguments->operand, &tokenizer, error));
    status result = arguments->file ? print_file_ids(tokenizer, arguments->file, error)
                                    : print_ids(tokenizer, arguments->prompt, strlen(arguments->prompt), error);
    tokenizer_close(tokenizer);
    return result;
}
