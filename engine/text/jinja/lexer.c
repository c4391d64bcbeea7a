#include "engine/text/jinja/lexer.h"

#include "engine/text/jinja/letters.h"
#include "engine/text/jinja/numbers.h"
#include "engine/text/unicode.h"

struct lexer {
    struct work *work;
    struct string source;
    size_t at;
    struct lexeme **tail;
};

static int32_t peek(const struct lexer *lexer, size_t ahead)
{
    return string_at(lexer->source, lexer->at + ahead);
}

static void move_to(struct lexer *lexer, size_t end)
{
    for (; lexer->at < end; lexer->at++)
        lexer->work->line += peek(lexer, 0) == '\n';
}

static struct lexeme *emit(struct lexer *lexer, enum lexeme_kind kind, size_t end)
{
    struct string source = string_part(lexer->source, lexer->at, end);
    struct lexeme *lexeme =
        WORK_NEW(lexer->work, struct lexeme, kind, lexer->work->line, source, string_value(source), NULL);
    *lexer->tail = lexeme;
    lexer->tail = &lexeme->next;
    move_to(lexer, end);
    return lexeme;
}

static size_t skip_space(struct string source, size_t at)
{
    while (code_is_space(string_at(source, at)))
        at++;
    return at;
}

/* If the end of a tag stands at `at`, where the text after it starts. */
static size_t after_close(struct string source, size_t at, const char *close)
{
    bool is_print = close[0] == '}';
    if (string_at(source, at) == '-' && string_has_ascii_at(source, at + 1, close))
        return skip_space(source, at + 3);
    if (string_at(source, at) == '+' && string_has_ascii_at(source, at + 1, close) && !is_print)
        return at + 3;
    if (string_has_ascii_at(source, at, close))
        return at + 2 + (!is_print && string_at(source, at + 2) == '\n');
    return NOWHERE;
}

static size_t after_open(struct string source, size_t tag)
{
    return tag + 2 + code_is_among(string_at(source, tag + 2), "+-");
}

/* If a statement of just this word stands at `tag`, where its close starts. */
static size_t after_lone_word(struct string source, size_t tag, const char *word)
{
    if (!string_has_ascii_at(source, tag, "{%"))
        return NOWHERE;
    size_t at = skip_space(source, after_open(source, tag));
    if (!string_has_ascii_at(source, at, word))
        return NOWHERE;
    at = skip_space(source, at + strlen(word));
    return after_close(source, at, "%}") == NOWHERE ? NOWHERE : at;
}

/* Emits the text up to a tag, less the white space that the tag takes away. */
static void lex_text(struct lexer *lexer, size_t tag)
{
    struct string source = lexer->source;
    int32_t sign = string_at(source, tag + 2);
    size_t end = tag;
    if (sign == '-') {
        while (end > lexer->at && code_is_space(string_at(source, end - 1)))
            end--;
    } else if (sign != '+' && code_is_among(string_at(source, tag + 1), "%#")) {
        while (end > lexer->at && string_at(source, end - 1) != '\n' && code_is_space(string_at(source, end - 1)))
            end--;
        if (end > 0 && string_at(source, end - 1) != '\n')
            end = tag;
    }
    if (end > lexer->at)
        emit(lexer, LEXEME_TEXT, end);
    move_to(lexer, tag);
}

static void lex_comment(struct lexer *lexer)
{
    for (size_t at = after_open(lexer->source, lexer->at); at < lexer->source.size; at++) {
        size_t end = after_close(lexer->source, at, "#}");
        if (end != NOWHERE) {
            move_to(lexer, end);
            return;
        }
    }
    work_fail(lexer->work, "this comment never ends. Close it with #}.");
}

static void lex_raw(struct lexer *lexer, size_t close)
{
    struct string source = lexer->source;
    /* Alone among statements, this one leaves the newline after it. */
    move_to(lexer, string_at(source, close) == '%' ? close + 2 : after_close(source, close, "%}"));
    for (size_t tag = lexer->at; tag < source.size; tag++) {
        close = after_lone_word(source, tag, "endraw");
        if (close != NOWHERE) {
            lex_text(lexer, tag);
            move_to(lexer, after_close(source, close, "%}"));
            return;
        }
    }
    work_fail(lexer->work, "this raw block never ends. Close it with endraw.");
}

/* Reads up to `limit` digits into `*code`, and returns their number. */
static size_t read_code(struct string source, size_t at, int base, size_t limit, rune *code)
{
    size_t count = 0;
    for (*code = 0; count < limit && code_digit(string_at(source, at + count)) < base; count++)
        *code = *code * base + code_digit(string_at(source, at + count));
    return count;
}

/* `at` follows a backslash. Returns where the escape ends. */
static size_t lex_escape(struct lexer *lexer, size_t at, struct builder *out)
{
    static const char letters[] = "abfnrtv\\'\"", meanings[] = "\a\b\f\n\r\t\v\\'\"";
    int32_t letter = string_at(lexer->source, at);
    rune code;
    if (letter == '\n')
        return at + 1;
    if (code_is_among(letter, letters)) {
        code = (rune)meanings[strchr(letters, letter) - letters];
        at++;
    } else if (code_digit(letter) < 8) {
        at += read_code(lexer->source, at, 8, 3, &code);
    } else if (code_is_among(letter, "xuU")) {
        size_t count = letter == 'x' ? 2 : letter == 'u' ? 4 : 8;
        if (read_code(lexer->source, at + 1, 16, count, &code) < count || code > 0x10ffff)
            work_fail(lexer->work, "\\%c needs a code point in %zu hexadecimal digits.", letter, count);
        at += 1 + count;
    } else {
        code = '\\';
    }
    builder_put(out, code);
    return at;
}

static void lex_string(struct lexer *lexer)
{
    struct builder out = {.work = lexer->work};
    size_t at = lexer->at + 1;
    for (int32_t code; (code = string_at(lexer->source, at++)) != peek(lexer, 0);) {
        if (code < 0)
            work_fail(lexer->work, "this string never ends. Close its quotes.");
        if (code == '\\')
            at = lex_escape(lexer, at, &out);
        else
            builder_put(&out, code);
    }
    emit(lexer, LEXEME_LITERAL, at)->value = built_value(&out);
}

static size_t skip_digits(const struct lexer *lexer, size_t ahead, int base)
{
    while (code_digit(peek(lexer, ahead + (peek(lexer, ahead) == '_'))) < base)
        ahead++;
    return ahead;
}

static void lex_number(struct lexer *lexer)
{
    bool has_prefix = peek(lexer, 0) == '0' && code_is_among(peek(lexer, 1), "bBoOxX");
    size_t whole_size = has_prefix ? skip_digits(lexer, 2, 16) : skip_digits(lexer, 0, 10), size = whole_size;
    if (!has_prefix && string_at(lexer->source, lexer->at - 1) != '.') { /* rows.0.1 holds no float */
        if (peek(lexer, size) == '.' && code_digit(peek(lexer, size + 1)) < 10)
            size = skip_digits(lexer, size + 1, 10);
        size_t exponent = size + 1 + code_is_among(peek(lexer, size + 1), "+-");
        if (code_is_among(peek(lexer, size), "eE") && code_digit(peek(lexer, exponent)) < 10)
            size = skip_digits(lexer, exponent, 10);
    }
    struct lexeme *number = emit(lexer, LEXEME_LITERAL, lexer->at + size);
    number->value = size == whole_size ? number_read_integer(lexer->work, number->source, 0)
                                       : number_read_real(lexer->work, number->source);
    if (number->value.kind == ABSENT)
        work_fail(lexer->work, "%s is not a number.", SHOWN(lexer->work, number->source));
}

static void lex_word(struct lexer *lexer)
{
    int32_t first = peek(lexer, 0), second = peek(lexer, 1);
    size_t size = 1;
    if (first == '"' || first == '\'') {
        lex_string(lexer);
    } else if (code_digit(first) < 10) {
        lex_number(lexer);
    } else if (code_is_word(first)) {
        while (code_is_word(peek(lexer, size)))
            size++;
        emit(lexer, LEXEME_NAME, lexer->at + size);
    } else {
        size += (code_is_among(first, "*/") && second == first) || (code_is_among(first, "=!<>") && second == '=');
        emit(lexer, LEXEME_SYMBOL, lexer->at + size);
    }
}

static void lex_tag(struct lexer *lexer)
{
    bool is_print = peek(lexer, 1) == '{';
    const char *close = is_print ? "}}" : "%}";
    uint32_t line = emit(lexer, is_print ? LEXEME_PRINT : LEXEME_STATEMENT, after_open(lexer->source, lexer->at))->line;
    for (int64_t open_braces = 0;;) {
        move_to(lexer, skip_space(lexer->source, lexer->at));
        size_t end = after_close(lexer->source, lexer->at, close);
        if (end != NOWHERE && open_braces <= 0) {
            emit(lexer, LEXEME_CLOSE, end)->source = string_of(lexer->work, close);
            return;
        }
        if (peek(lexer, 0) < 0) {
            lexer->work->line = line;
            work_fail(lexer->work, "this tag never ends. Close it with %s.", close);
        }
        open_braces += (peek(lexer, 0) == '{') - (peek(lexer, 0) == '}');
        lex_word(lexer);
    }
}

/* Drops a byte-order mark and one last newline, and makes every line end in \n. */
static struct string read_source(struct work *work, struct span bytes)
{
    size_t valid_size = unicode_valid_size(bytes);
    if (valid_size < bytes.size) {
        for (size_t i = 0; i < valid_size; i++)
            work->line += bytes.bytes[i] == '\n';
        work_fail(work, "the text is not UTF-8. Save the template as UTF-8.");
    }
    struct string text = string_decode(work, bytes, 0);
    struct builder out = {.work = work};
    for (size_t at = string_at(text, 0) == 0xfeff; at < text.size; at++)
        if (!string_has_ascii_at(text, at, "\r\n"))
            builder_put(&out, text.runes[at] == '\r' ? '\n' : text.runes[at]);
    text = builder_finish(&out);
    return string_part(text, 0, text.size - (string_at(text, text.size - 1) == '\n'));
}

const struct lexeme *jinja_lex(struct work *work, struct span source)
{
    struct lexeme *first = NULL;
    struct lexer lexer = {work, read_source(work, source), 0, &first};
    for (size_t tag = 0; tag < lexer.source.size; tag = MAX(tag + 1, lexer.at)) {
        if (string_at(lexer.source, tag) != '{' || !code_is_among(string_at(lexer.source, tag + 1), "{%#"))
            continue;
        lex_text(&lexer, tag);
        size_t raw_close = after_lone_word(lexer.source, tag, "raw");
        if (raw_close != NOWHERE)
            lex_raw(&lexer, raw_close);
        else if (peek(&lexer, 1) == '#')
            lex_comment(&lexer);
        else
            lex_tag(&lexer);
    }
    lex_text(&lexer, lexer.source.size);
    struct lexeme *end = emit(&lexer, LEXEME_END, lexer.at);
    end->next = end;
    return first;
}
