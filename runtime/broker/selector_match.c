/* Runs a selector. Null stands for "unknown" too; values of unlike kinds are neither equal nor unequal. */
#include "broker/selector_parts.h"

struct lookup {
    const struct selector *selector;
    struct operand *values; /* One for each of its names. */
    bool opened;
};

#define UNPACK_BUILDER struct lookup
#define UNPACK_OBJECT struct operand
#include "base/unpack.h"

#define UNKNOWN ((struct operand){OPERAND_NULL, .flag = false})

static struct operand truth(bool flag) { return (struct operand){OPERAND_FLAG, .flag = flag}; }
static struct operand whole(int64_t integer) { return (struct operand){OPERAND_INTEGER, .integer = integer}; }
static struct operand real(double number) { return (struct operand){OPERAND_FLOAT, .real = number}; }

/* A table's `flag` says that it is the outermost. */
#define build_table(builder) ((struct operand){OPERAND_TABLE, .flag = !(builder)->opened})
#define BUILD(name, value, ...)                                                                              \
    static inline int build_##name(struct lookup *builder, ##__VA_ARGS__, struct operand *made) {            \
        *made = (value);                                                                                     \
        builder->opened = true;                                                                              \
        return UNPACK_OK;                                                                                    \
    }
BUILD(nil, UNKNOWN)
BUILD(flag, truth(flag), bool flag)
BUILD(integer, whole(integer), int64_t integer)
BUILD(float, real(number), double number)
BUILD(string, ((struct operand){OPERAND_TEXT, .text = string}), struct bytes string)
BUILD(extension, ((void)extension, build_table(builder)), struct bytes extension)
BUILD(array, ((void)count, build_table(builder)), uint32_t count)
BUILD(map, ((void)count, build_table(builder)), uint32_t count)

static inline int build_item(struct lookup *builder, struct operand *array, struct operand item) {
    (void)builder, (void)array, (void)item;
    return UNPACK_OK;
}

static inline int build_pair(struct lookup *builder, struct operand *map, struct operand key,
                             struct operand item) {
    if (!map->flag || key.kind != OPERAND_TEXT) return UNPACK_OK;
    for (uint32_t i = 0; i < builder->selector->name_count; i++)
        if (bytes_equal(key.text, builder->selector->names[i])) builder->values[i] = item;
    return UNPACK_OK;
}

static bool is_text(struct operand value) {
    return value.kind == OPERAND_TEXT || value.kind == OPERAND_LITERAL;
}
static long double magnitude(struct operand number) {
    return number.kind == OPERAND_INTEGER ? (long double)number.integer : number.real;
}

/* Each gives null for what is not of that kind. */
static struct operand as_number(struct operand value) {
    if (value.kind == OPERAND_TEXT) return selector_number(value.text);
    return value.kind == OPERAND_INTEGER || value.kind == OPERAND_FLOAT ? value : UNKNOWN;
}
static struct operand as_flag(struct operand value) {
    if (value.kind == OPERAND_TEXT && bytes_equal(value.text, BYTES("true"))) return truth(true);
    if (value.kind == OPERAND_TEXT && bytes_equal(value.text, BYTES("false"))) return truth(false);
    return value.kind == OPERAND_FLAG ? value : UNKNOWN;
}

static bool is(struct operand value, bool flag) {
    value = as_flag(value);
    return value.kind == OPERAND_FLAG && value.flag == flag;
}

/* AND is decided by a false side, and OR by a true one. */
static struct operand combine(struct operand a, struct operand b, bool deciding) {
    if (is(a, deciding) || is(b, deciding)) return truth(deciding);
    return is(a, !deciding) && is(b, !deciding) ? truth(!deciding) : UNKNOWN;
}

static struct operand compare(enum opcode code, struct operand a, struct operand b) {
    if (!a.kind || !b.kind) return UNKNOWN;
    if (code == OP_EQUAL || code == OP_UNEQUAL) {
        if (is_text(a) && is_text(b)) return truth(bytes_equal(a.text, b.text) == (code == OP_EQUAL));
        if (a.kind == OPERAND_FLAG) return truth(is(b, a.flag == (code == OP_EQUAL)));
        if (b.kind == OPERAND_FLAG) return truth(is(a, b.flag == (code == OP_EQUAL)));
    }
    a = as_number(a), b = as_number(b);
    if (!a.kind || !b.kind) return truth(false);
    long double x = magnitude(a), y = magnitude(b);
    switch (code) {
    case OP_EQUAL: return truth(x == y);
    case OP_UNEQUAL: return truth(x != y);
    case OP_LESS: return truth(x < y);
    case OP_AT_MOST: return truth(x <= y);
    case OP_GREATER: return truth(x > y);
    default: return truth(x >= y);
    }
}

/* Integers stay integers, unless they would overflow. */
static struct operand calculate(enum opcode code, struct operand a, struct operand b) {
    a = as_number(a), b = as_number(b);
    if (!a.kind || !b.kind) return UNKNOWN;
    bool exact = a.kind == OPERAND_INTEGER && b.kind == OPERAND_INTEGER;
    double x = (double)magnitude(a), y = (double)magnitude(b);
    int64_t result;
    switch (code) {
    case OP_ADD:
        return exact && !__builtin_add_overflow(a.integer, b.integer, &result) ? whole(result) : real(x + y);
    case OP_SUBTRACT:
        return exact && !__builtin_sub_overflow(a.integer, b.integer, &result) ? whole(result) : real(x - y);
    case OP_MULTIPLY:
        return exact && !__builtin_mul_overflow(a.integer, b.integer, &result) ? whole(result) : real(x * y);
    default:
        if (y == 0) return UNKNOWN;
        return exact && (a.integer != INT64_MIN || b.integer != -1) ? whole(a.integer / b.integer)
                                                                    : real(x / y);
    }
}

static struct operand is_listed(struct operand value, const struct instruction *list) {
    if (!value.kind) return UNKNOWN;
    for (uint32_t i = 1; i <= list->number; i++)
        if (compare(OP_EQUAL, value, list[i].constant).flag) return truth(true);
    return truth(false);
}

static struct operand run(const struct selector *selector, const struct operand *headers) {
    struct operand stack[SELECTOR_MAX_STACK + 1], *top = stack;
    *top = UNKNOWN;
    /* NOLINTBEGIN(clang-analyzer-core.*): the compiler puts operands before their operators. */
    for (uint32_t at = 0; at < selector->length;) {
        const struct instruction *next = &selector->program[at++];
        switch (next->code) {
        case OP_CONSTANT: *++top = next->constant; break;
        case OP_HEADER: *++top = headers[next->number]; break;
        case OP_SKIP_IF_FALSE:
        case OP_SKIP_IF_TRUE:
            if (!is(*top, next->code == OP_SKIP_IF_TRUE)) break;
            *top = as_flag(*top);
            at = next->number;
            break;
        case OP_NOT: *top = as_flag(*top).kind ? truth(is(*top, false)) : UNKNOWN; break;
        case OP_IS_NULL: *top = truth(!top->kind); break;
        case OP_IN:
            *top = is_listed(*top, next);
            at += next->number;
            break;
        case OP_LIKE:
            if (top->kind) *top = truth(is_text(*top) && like_match(next->like, top->text));
            break;
        case OP_BETWEEN:
            top -= 2;
            *top = combine(compare(OP_AT_LEAST, *top, top[1]), compare(OP_AT_MOST, *top, top[2]), false);
            break;
        case OP_NOT_BETWEEN:
            top -= 2;
            *top = combine(compare(OP_LESS, *top, top[1]), compare(OP_GREATER, *top, top[2]), true);
            break;
        case OP_AND:
        case OP_OR:
            top--;
            *top = combine(*top, top[1], next->code == OP_OR);
            break;
        default: top--; *top = (next->code < OP_EQUAL ? calculate : compare)(next->code, *top, top[1]);
        }
    }
    /* NOLINTEND(clang-analyzer-core.*) */
    return *top;
}

bool selector_match(const struct selector *selector, struct bytes headers) {
    if (!selector) return true;
    struct operand values[SELECTOR_MAX_NAMES], map;
    memset(values, 0, selector->name_count * sizeof *values);
    unpack_next(&(struct lookup){selector, values, false}, &headers, &map);
    return is(run(selector, values), true);
}
