/* A selector's words. Numbers are written as in Java. */
#include <errno.h>
#include <glib.h>

#include "broker/selector_parts.h"

enum { NUMBER_MAX_BYTES = 64 };

static const char *const keywords[] = {"AND",  "BETWEEN", "ESCAPE", "FALSE", "IN",  "IS",
                                       "LIKE", "NOT",     "NULL",   "OR",    "TRUE"};
static const char *const marks[] = {"<>", "<=", ">=", "<", ">", "=", "+", "-", "*", "/", "(", ")", ","};

static bool starts_name(char c) { return g_ascii_isalpha(c) || c == '_' || c == '$' || (c & 0x80); }
static bool continues_name(char c) { return starts_name(c) || g_ascii_isdigit(c); }

static size_t name_size(const char *text) {
    size_t size = 0;
    while (continues_name(text[size])) size++;
    return size;
}

static const char *keyword_of(struct bytes word) {
    for (size_t i = 0; i < COUNT_OF(keywords); i++)
        if (strlen(keywords[i]) == word.size && g_ascii_strncasecmp(keywords[i], word.data, word.size) == 0)
            return keywords[i];
    return NULL;
}

static struct lexeme wrong(const char *fault) {
    return (struct lexeme){.kind = LEXEME_WRONG, .fault = fault};
}
static struct lexeme constant(struct operand value) {
    return (struct lexeme){.kind = LEXEME_CONSTANT, .constant = value};
}

struct operand selector_number(struct bytes text) {
    char copy[NUMBER_MAX_BYTES + 1], *end;
    if (text.size == 0 || text.size > NUMBER_MAX_BYTES) return (struct operand){0};
    memcpy(copy, text.data, text.size);
    copy[text.size] = '\0';
    if (strspn(copy, "0123456789+-.eE") != text.size) return (struct operand){0};
    errno = 0;
    int64_t integer = g_ascii_strtoll(copy, &end, 10);
    if (!*end && !errno) return (struct operand){OPERAND_INTEGER, .integer = integer};
    double real = g_ascii_strtod(copy, &end);
    return *end ? (struct operand){0} : (struct operand){OPERAND_FLOAT, .real = real};
}

static struct lexeme scan_number(char **at) {
    char *start = *at, *end;
    char after_digits = g_ascii_tolower(start[strspn(start, "0123456789")]);
    struct operand number;
    errno = 0;
    if (after_digits && strchr(".efd", after_digits)) {
        number = (struct operand){OPERAND_FLOAT, .real = g_ascii_strtod(start, &end)};
        if (*end && strchr("fFdD", *end)) end++;
    } else {
        uint64_t whole = g_ascii_strtoull(start, &end, 0);
        /* One more than the largest is how the smallest is written. */
        if (whole > (uint64_t)INT64_MAX + 1) errno = ERANGE;
        number = whole > INT64_MAX ? (struct operand){OPERAND_FLOAT, .real = (double)whole}
                                   : (struct operand){OPERAND_INTEGER, .integer = (int64_t)whole};
        if (g_ascii_tolower(*end) == 'l') end++;
    }
    *at = end;
    if (continues_name(*end) || *end == '.') return wrong("this is not a number");
    return errno ? wrong("the number is out of range") : constant(number);
}

static struct lexeme scan_quoted(char **at) {
    char quote = **at, *start = *at + 1, *from = start, *to = start;
    for (; *from != quote || from[1] == quote; from += *from == quote ? 2 : 1) {
        if (!*from) return wrong("the quote is never closed");
        *to++ = *from;
    }
    *at = from + 1;
    struct bytes text = {start, (size_t)(to - start)};
    if (quote == '\'') return constant((struct operand){OPERAND_LITERAL, .text = text});
    /* As a name, "EU" would be no error, and would silently match nothing. */
    if (text.size == 0 || (name_size(start) >= text.size && !keyword_of(text)))
        return wrong("text goes in single quotes; double quotes are for names such as \"content-type\"");
    return (struct lexeme){.kind = LEXEME_NAME, .text = text};
}

static struct lexeme scan_word(char **at) {
    struct bytes word = {*at, name_size(*at)};
    *at += word.size;
    const char *keyword = keyword_of(word);
    if (!keyword) return (struct lexeme){.kind = LEXEME_NAME, .text = word};
    bool truth = strcmp(keyword, "TRUE") == 0;
    if (truth || strcmp(keyword, "FALSE") == 0)
        return constant((struct operand){OPERAND_FLAG, .flag = truth});
    return (struct lexeme){.kind = LEXEME_SYMBOL, .text = bytes_of(keyword)};
}

static struct lexeme scan(char **at) {
    const char *start = *at;
    if (!*start) return (struct lexeme){.kind = LEXEME_END};
    if (*start == '\'' || *start == '"') return scan_quoted(at);
    if (g_ascii_isdigit(start[*start == '.'])) return scan_number(at);
    if (starts_name(*start)) return scan_word(at);
    for (size_t i = 0; i < COUNT_OF(marks); i++) {
        if (strncmp(start, marks[i], strlen(marks[i])) != 0) continue;
        *at += strlen(marks[i]);
        return (struct lexeme){.kind = LEXEME_SYMBOL, .text = bytes_of(marks[i])};
    }
    return wrong(*start == '!' ? "write <> for \"is not equal\", and NOT" : "this character has no meaning");
}

struct lexeme selector_scan(char *text, size_t *offset) {
    while (g_ascii_isspace(text[*offset])) ++*offset;
    char *at = text + *offset;
    struct lexeme lexeme = scan(&at);
    lexeme.offset = *offset;
    *offset = (size_t)(at - text);
    return lexeme;
}
