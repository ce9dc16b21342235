/* What the selector's scanner, compiler and matcher share. A selector is a program for a stack of operands.
 */
#ifndef STEMMA_BROKER_SELECTOR_PARTS_H
#define STEMMA_BROKER_SELECTOR_PARTS_H

#include "broker/selector.h"

enum {
    SELECTOR_MAX_BYTES = 16384,
    SELECTOR_MAX_NAMES = 64,
    SELECTOR_MAX_LEVELS = 32,
    SELECTOR_MAX_LIKES = 64,
    SELECTOR_MAX_PATTERN_BYTES = 255,
    /* On each level wait at most: one side of OR, AND, + and *, and the first two operands of BETWEEN. */
    SELECTOR_MAX_STACK = 6 * (SELECTOR_MAX_LEVELS + 1) + 1,
};

enum operand_kind {
    OPERAND_NULL,
    OPERAND_FLAG,
    OPERAND_INTEGER,
    OPERAND_FLOAT,
    OPERAND_LITERAL, /* Text in the selector, which is never taken for anything else. */
    OPERAND_TEXT,    /* Text in a header. */
    OPERAND_TABLE,
};

struct operand {
    enum operand_kind kind;
    union {
        bool flag;
        int64_t integer;
        double real;
        struct bytes text;
    };
};

enum opcode {
    OP_CONSTANT,
    OP_HEADER, /* number: of the name */
    OP_SKIP_IF_FALSE,
    OP_SKIP_IF_TRUE, /* number: where to go on, in both */
    OP_NOT,
    OP_IS_NULL,
    OP_IN, /* number: how many constants follow, which are skipped */
    OP_LIKE,
    OP_BETWEEN,
    OP_NOT_BETWEEN,
    OP_AND,
    OP_OR,
    OP_ADD,
    OP_SUBTRACT,
    OP_MULTIPLY,
    OP_DIVIDE,
    OP_EQUAL,
    OP_UNEQUAL,
    OP_LESS,
    OP_AT_MOST,
    OP_GREATER,
    OP_AT_LEAST,
};

struct instruction {
    enum opcode code;
    uint32_t number;
    union {
        struct operand constant;
        struct like *like;
    };
};

struct selector {
    char *text; /* Names and literals point into it. */
    struct instruction *program;
    uint32_t length, name_count;
    struct bytes names[SELECTOR_MAX_NAMES];
};

enum lexeme_kind { LEXEME_END, LEXEME_CONSTANT, LEXEME_NAME, LEXEME_SYMBOL, LEXEME_WRONG };

struct lexeme {
    enum lexeme_kind kind;
    size_t offset;
    struct bytes text; /* Of a name or a symbol; keywords are symbols, in upper case. */
    struct operand constant;
    const char *fault;
};

/* Reads at `*offset` of terminated text, and moves on. Undoes doubled quotes in place. */
struct lexeme selector_scan(char *text, size_t *offset);
/* A decimal number with nothing around it, or null. */
struct operand selector_number(struct bytes text);

/* One block, for `free`. NULL if the escape character, which may be empty, is before anything but itself,
 * "%" or "_". Matching takes one pass over the text, whatever the pattern. */
struct like *like_compile(struct bytes pattern, struct bytes escape);
bool like_match(const struct like *like, struct bytes text);

#endif
