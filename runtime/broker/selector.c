/* Compiles a selector, by recursive descent. After the first fault there are no more words, so all unwinds.
 */
#include <glib.h>

#include "base/quote.h"
#include "broker/selector_parts.h"

/* What an expression may give. A header may give any. */
enum sort { SORT_CONDITION = 1, SORT_NUMBER = 2, SORT_TEXT = 4, SORT_ANY = 7 };

struct compiler {
    struct selector *selector;
    struct bytes source;
    struct buffer program;
    struct lexeme next;
    size_t offset;
    unsigned levels, likes;
    bool failed;
    struct error *error;
};

struct expression {
    enum sort sort;
    size_t offset;
};

struct infix {
    const char *symbol;
    enum opcode code;
};

typedef struct expression rule(struct compiler *compiler);
static rule disjunction;

static void fail_at(struct compiler *compiler, size_t offset, const char *fault) {
    compiler->next.kind = LEXEME_END;
    if (compiler->failed) return;
    compiler->failed = true;
    struct bytes rest = {compiler->source.data + offset, compiler->source.size - offset};
    if (rest.size == 0)
        error_set(compiler->error, STEMMA_BAD_VALUE, "bad selector, at the end of %s: %s",
                  quote_text(compiler->source).text, fault);
    else
        error_set(compiler->error, STEMMA_BAD_VALUE, "bad selector, at character %ld, %s: %s",
                  g_utf8_strlen(compiler->source.data, (gssize)offset) + 1, quote_text(rest).text, fault);
}

static void fail(struct compiler *compiler, const char *fault) {
    fail_at(compiler, compiler->next.offset, fault);
}

static void advance(struct compiler *compiler) {
    if (compiler->failed) return;
    compiler->next = selector_scan(compiler->selector->text, &compiler->offset);
    if (compiler->next.kind == LEXEME_WRONG) fail(compiler, compiler->next.fault);
}

static bool take(struct compiler *compiler, const char *symbol) {
    if (compiler->next.kind != LEXEME_SYMBOL || !bytes_equal(compiler->next.text, bytes_of(symbol)))
        return false;
    advance(compiler);
    return true;
}

static const struct infix *take_infix(struct compiler *compiler, const struct infix *choices) {
    for (; choices->symbol; choices++)
        if (take(compiler, choices->symbol)) return choices;
    return NULL;
}

static struct bytes take_literal(struct compiler *compiler) {
    struct lexeme lexeme = compiler->next;
    bool literal = lexeme.kind == LEXEME_CONSTANT && lexeme.constant.kind == OPERAND_LITERAL;
    if (!literal) fail(compiler, "expected text in single quotes");
    advance(compiler);
    return literal ? lexeme.constant.text : NO_BYTES;
}

/* Returns its place in the program. */
static uint32_t emit_whole(struct compiler *compiler, struct instruction instruction) {
    buffer_append(&compiler->program, &instruction, sizeof instruction);
    compiler->selector->program = (struct instruction *)(void *)compiler->program.data;
    return compiler->selector->length++;
}

static uint32_t emit(struct compiler *compiler, enum opcode code) {
    return emit_whole(compiler, (struct instruction){.code = code});
}

static void require(struct compiler *compiler, struct expression expression, enum sort sort) {
    if (expression.sort & sort) return;
    fail_at(compiler, expression.offset,
            sort == SORT_CONDITION ? "expected a condition"
            : sort == SORT_NUMBER  ? "expected a number"
            : sort == SORT_TEXT    ? "expected text"
                                   : "expected a number or text");
}

static struct expression nested(struct compiler *compiler, rule *inner) {
    if (++compiler->levels > SELECTOR_MAX_LEVELS) fail(compiler, "it is nested more than 32 levels deep");
    struct expression expression = inner(compiler);
    compiler->levels--;
    return expression;
}

static enum sort constant(struct compiler *compiler) {
    struct operand value = compiler->next.constant;
    emit_whole(compiler, (struct instruction){OP_CONSTANT, .constant = value});
    advance(compiler);
    return value.kind == OPERAND_FLAG      ? SORT_CONDITION
           : value.kind == OPERAND_LITERAL ? SORT_TEXT
                                           : SORT_NUMBER;
}

static void header(struct compiler *compiler) {
    struct selector *selector = compiler->selector;
    uint32_t number = 0;
    while (number < selector->name_count && !bytes_equal(selector->names[number], compiler->next.text))
        number++;
    if (number == SELECTOR_MAX_NAMES)
        fail(compiler, "it names more than 64 headers");
    else if (number == selector->name_count)
        selector->names[selector->name_count++] = compiler->next.text;
    emit_whole(compiler, (struct instruction){OP_HEADER, .number = number});
    advance(compiler);
}

static struct expression factor(struct compiler *compiler) {
    struct expression result = {SORT_ANY, compiler->next.offset};
    bool minus = take(compiler, "-");
    if (minus || take(compiler, "+")) {
        require(compiler, nested(compiler, factor), SORT_NUMBER);
        emit_whole(compiler, (struct instruction){OP_CONSTANT,
                                                  .constant = {OPERAND_INTEGER, .integer = minus ? -1 : 1}});
        emit(compiler, OP_MULTIPLY);
        result.sort = SORT_NUMBER;
    } else if (take(compiler, "(")) {
        result.sort = nested(compiler, disjunction).sort;
        if (!take(compiler, ")")) fail(compiler, "expected )");
    } else if (compiler->next.kind == LEXEME_CONSTANT) {
        result.sort = constant(compiler);
    } else if (compiler->next.kind == LEXEME_NAME) {
        header(compiler);
    } else {
        fail(compiler,
             take(compiler, "NULL") ? "write IS NULL or IS NOT NULL" : "expected a header or a value");
    }
    return result;
}

/* Operands of one sort, with operators of one rank between them. */
static struct expression chain(struct compiler *compiler, const struct infix *operators, rule *operand,
                               enum sort sort) {
    struct expression left = operand(compiler);
    for (const struct infix *infix; (infix = take_infix(compiler, operators)); left.sort = sort) {
        require(compiler, left, sort);
        uint32_t skip = 0;
        if (sort == SORT_CONDITION)
            skip = emit(compiler, infix->code == OP_OR ? OP_SKIP_IF_TRUE : OP_SKIP_IF_FALSE);
        require(compiler, operand(compiler), sort);
        emit(compiler, infix->code);
        if (skip) compiler->selector->program[skip].number = compiler->selector->length;
    }
    return left;
}

static struct expression product(struct compiler *compiler) {
    static const struct infix operators[] = {{"*", OP_MULTIPLY}, {"/", OP_DIVIDE}, {0}};
    return chain(compiler, operators, factor, SORT_NUMBER);
}

static struct expression sum(struct compiler *compiler) {
    static const struct infix operators[] = {{"+", OP_ADD}, {"-", OP_SUBTRACT}, {0}};
    return chain(compiler, operators, product, SORT_NUMBER);
}

static void comparison(struct compiler *compiler, struct expression left, enum opcode code) {
    if (code != OP_EQUAL && code != OP_UNEQUAL) {
        require(compiler, left, SORT_NUMBER);
        left.sort = SORT_NUMBER;
    }
    require(compiler, sum(compiler), left.sort);
    emit(compiler, code);
}

static void between(struct compiler *compiler, struct expression left, enum opcode code) {
    require(compiler, left, SORT_NUMBER);
    require(compiler, sum(compiler), SORT_NUMBER);
    if (!take(compiler, "AND")) fail(compiler, "expected AND");
    require(compiler, sum(compiler), SORT_NUMBER);
    emit(compiler, code);
}

static void membership(struct compiler *compiler, struct expression left) {
    if (!take(compiler, "(")) fail(compiler, "expected (");
    uint32_t list = emit(compiler, OP_IN);
    do {
        bool minus = take(compiler, "-");
        if (compiler->next.kind != LEXEME_CONSTANT) fail(compiler, "expected text or a number");
        struct operand *value = &compiler->next.constant;
        if (minus && value->kind == OPERAND_INTEGER) value->integer = -value->integer;
        if (minus && value->kind == OPERAND_FLOAT) value->real = -value->real;
        size_t offset = compiler->next.offset;
        require(compiler, (struct expression){constant(compiler), offset},
                minus ? SORT_NUMBER : left.sort & ~SORT_CONDITION);
        compiler->selector->program[list].number++;
    } while (take(compiler, ","));
    if (!take(compiler, ")")) fail(compiler, "expected a comma or )");
}

static void likeness(struct compiler *compiler, struct expression left) {
    require(compiler, left, SORT_TEXT);
    size_t offset = compiler->next.offset;
    struct bytes pattern = take_literal(compiler), escape = NO_BYTES;
    if (take(compiler, "ESCAPE")) {
        size_t escape_offset = compiler->next.offset;
        escape = take_literal(compiler);
        if (g_utf8_strlen(escape.data, (gssize)escape.size) != 1)
            fail_at(compiler, escape_offset, "ESCAPE takes one character");
    }
    if (pattern.size > SELECTOR_MAX_PATTERN_BYTES) fail_at(compiler, offset, "the pattern is over 255 bytes");
    if (++compiler->likes > SELECTOR_MAX_LIKES) fail_at(compiler, offset, "it has more than 64 patterns");
    if (compiler->failed) return;
    struct like *like = like_compile(pattern, escape);
    if (!like) fail_at(compiler, offset, "only %, _ and the escape character itself can be escaped");
    emit_whole(compiler, (struct instruction){OP_LIKE, .like = like});
}

static struct expression predicate(struct compiler *compiler) {
    static const struct infix operators[] = {{"=", OP_EQUAL},
                                             {"<>", OP_UNEQUAL},
                                             {"<", OP_LESS},
                                             {"<=", OP_AT_MOST},
                                             {">", OP_GREATER},
                                             {">=", OP_AT_LEAST},
                                             {0}};
    struct expression left = sum(compiler);
    const struct infix *infix = take_infix(compiler, operators);
    bool is = !infix && take(compiler, "IS"), negated = !infix && take(compiler, "NOT");
    if (infix) {
        comparison(compiler, left, infix->code);
    } else if (is) {
        if (!take(compiler, "NULL")) fail(compiler, "expected NULL");
        emit(compiler, OP_IS_NULL);
    } else if (take(compiler, "BETWEEN")) {
        between(compiler, left, negated ? OP_NOT_BETWEEN : OP_BETWEEN);
        negated = false;
    } else if (take(compiler, "IN")) {
        membership(compiler, left);
    } else if (take(compiler, "LIKE")) {
        likeness(compiler, left);
    } else {
        if (negated) fail(compiler, "expected BETWEEN, IN or LIKE");
        return left;
    }
    if (negated) emit(compiler, OP_NOT);
    return (struct expression){SORT_CONDITION, left.offset};
}

static struct expression negation(struct compiler *compiler) {
    size_t offset = compiler->next.offset;
    if (!take(compiler, "NOT")) return predicate(compiler);
    require(compiler, nested(compiler, negation), SORT_CONDITION);
    emit(compiler, OP_NOT);
    return (struct expression){SORT_CONDITION, offset};
}

static struct expression conjunction(struct compiler *compiler) {
    return chain(compiler, (const struct infix[]){{"AND", OP_AND}, {0}}, negation, SORT_CONDITION);
}

static struct expression disjunction(struct compiler *compiler) {
    return chain(compiler, (const struct infix[]){{"OR", OP_OR}, {0}}, conjunction, SORT_CONDITION);
}

int selector_compile(struct bytes text, struct selector **selector, struct error *error) {
    *selector = NULL;
    if (text.size == 0) return 0;
    if (text.size > SELECTOR_MAX_BYTES)
        return error_set(error, STEMMA_BAD_VALUE, "bad selector: it is over %d bytes", SELECTOR_MAX_BYTES);
    if (!g_utf8_validate_len(text.data, text.size, NULL))
        return error_set(error, STEMMA_BAD_VALUE, "bad selector: it is not UTF-8 text");
    struct compiler compiler = {memory_zeroed(sizeof **selector), .source = text, .error = error};
    compiler.selector->text = bytes_copy(text);
    advance(&compiler);
    bool blank = compiler.next.kind == LEXEME_END;
    if (!blank) {
        struct expression whole = disjunction(&compiler);
        if (compiler.next.kind != LEXEME_END) fail(&compiler, "expected an operator, or the end");
        require(&compiler, whole, SORT_CONDITION);
    }
    if (blank || compiler.failed)
        selector_free(compiler.selector);
    else
        *selector = compiler.selector;
    return compiler.failed ? STEMMA_BAD_VALUE : 0;
}

void selector_free(struct selector *selector) {
    if (!selector) return;
    for (uint32_t i = 0; i < selector->length; i++)
        if (selector->program[i].code == OP_LIKE) free(selector->program[i].like);
    free(selector->program);
    free(selector->text);
    free(selector);
}
