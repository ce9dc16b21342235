/* Walks what lua_dump writes, which is the same in every release of 5.4. It is our own Lua's output, so
 * nothing is checked. */
#include "behaviour/bytecode.h"

#include <lauxlib.h>
#include <stdio.h>

#include "behaviour/machine.h"

_Static_assert(LUA_VERSION_NUM == 504, "the format of bytecode changes with the version");

enum {
    HEADER_BYTES = 15 + sizeof(lua_Integer) + sizeof(lua_Number) + 1,
    TAG_INTEGER = LUA_TNUMBER,
    TAG_FLOAT = LUA_TNUMBER | 16,
    ABSOLUTE_LINE = -128,
    MAX_CHAIN = 1000,
};

enum opcode {
    OP_MOVE = 0,
    OP_LOADK = 3,
    OP_GETUPVAL = 9,
    OP_SETUPVAL = 10,
    OP_GETTABUP = 11,
    OP_GETTABLE = 12,
    OP_GETI = 13,
    OP_GETFIELD = 14,
    OP_SETTABUP = 15,
    OP_SETTABLE = 16,
    OP_SETFIELD = 18,
    OP_SELF = 20,
    OP_ADD = 34,
    OP_SHR = 45,
    OP_MMBIN = 46,
    OP_UNM = 49,
    OP_NOT = 51,
    OP_LEN = 52,
    OP_JMP = 56,
    OP_EQ = 57,
    OP_LE = 59,
    OP_EQK = 60,
    OP_TEST = 66,
    OP_TESTSET = 67,
    OP_CALL = 68,
    OP_TAILCALL = 69,
    OP_EXTRAARG = 82,
};

struct instruction {
    unsigned op, a, b, c, bx;
};

struct reading {
    lua_State *L;
    struct bytecode_facts *facts;
    int modules;
    const char *at;
    bool (*trusted)(struct bytes method); /* If given, the next is worked out. */
    bool handles_self;
};

struct function {
    const char *code;
    size_t size;
    struct bytes *constants; /* Empty unless they are strings. */
    const char *line_steps, *absolute_lines;
    int first_line;
    bool is_outermost;
    uint16_t outermost[BYTECODE_MAX_UPVALUES]; /* The number that each upvalue has there, or 0. */
    bool is_require[BYTECODE_MAX_UPVALUES];
};

static size_t take_number(const char **at) {
    size_t number = 0;
    for (;;) {
        uint8_t byte = (uint8_t) * (*at)++;
        number = number << 7 | (byte & 0x7f);
        if (byte & 0x80) return number;
    }
}

static const char *take_bytes(const char **at, size_t size) { return (*at += size) - size; }

static struct bytes take_string(const char **at) {
    size_t size = take_number(at);
    return size ? (struct bytes){take_bytes(at, size - 1), size - 1} : NO_BYTES;
}

static struct instruction decode(const struct function *function, size_t pc) {
    uint32_t word = 0;
    if (pc < function->size) memcpy(&word, function->code + pc * sizeof word, sizeof word);
    return (struct instruction){word & 0x7f, word >> 7 & 0xff, word >> 16 & 0xff, word >> 24, word >> 15};
}

static void note_write(struct bytecode_facts *facts, int line, int upvalue, struct bytes field) {
    if (!upvalue || (facts->write_line && facts->write_line <= line)) return;
    facts->write_line = line;
    facts->written_upvalue = upvalue;
    snprintf(facts->written_field, sizeof facts->written_field, "%.*s", BYTES_ARGS(field));
}

static bool loads_require(const struct function *function, size_t pc) {
    struct instruction now = decode(function, pc), before = decode(function, pc - 1);
    if (now.op == OP_GETUPVAL) return function->is_require[now.b];
    if (now.op == OP_GETTABUP) return bytes_equal(function->constants[now.c], BYTES("require"));
    /* Past 255 constants, a global's name goes through a register. */
    return now.op == OP_GETTABLE && before.op == OP_LOADK &&
           bytes_equal(function->constants[before.bx], BYTES("require"));
}

static void note_require(struct reading *reading, const struct function *function, size_t pc) {
    struct instruction argument = decode(function, pc + 1), call = decode(function, pc + 2);
    if (argument.op != OP_LOADK || (call.op != OP_CALL && call.op != OP_TAILCALL)) return;
    struct bytes name = function->constants[argument.bx];
    lua_pushlstring(reading->L, name.data, name.size);
    lua_rawseti(reading->L, reading->modules, (lua_Integer)lua_rawlen(reading->L, reading->modules) + 1);
}

/* A file's only upvalue is _ENV. */
static void note_global(struct reading *reading, const struct function *function, size_t pc, int line) {
    struct instruction now = decode(function, pc);
    unsigned next = decode(function, pc + 1).op;
    if (now.op != OP_GETTABUP || !function->outermost[now.b]) return;
    if (next == OP_TEST || next == OP_TESTSET || next == OP_EQK || next == OP_NOT) return;
    lua_State *L = reading->L;
    lua_pushlstring(L, function->constants[now.c].data, function->constants[now.c].size);
    lua_pushvalue(L, -1);
    lua_Integer earlier = lua_rawget(L, reading->modules + 1) == LUA_TNIL ? line : lua_tointeger(L, -1);
    lua_pop(L, 1);
    lua_pushinteger(L, earlier < line ? earlier : line);
    lua_rawset(L, reading->modules + 1);
}

/* Whether it may do more with register 0 than bytecode_only_reads_self allows. An operand that is no register
 * is sometimes taken for one, which errs on the safe side. */
static bool handles_self(const struct reading *reading, const struct function *function,
                         struct instruction now) {
    unsigned op = now.op;
    bool c_is_constant = now.bx & 1;
    if (op == OP_JMP || op == OP_EXTRAARG) return false;
    if (now.a == 0) return true;
    if (op == OP_SELF) return now.b == 0 && !(c_is_constant && reading->trusted(function->constants[now.c]));
    bool reads_b = op == OP_MOVE || op == OP_GETTABLE || op == OP_GETI || op == OP_SETTABLE ||
                   (op > OP_SELF && op <= OP_MMBIN) || (op >= OP_UNM && op <= OP_LEN) ||
                   (op >= OP_EQ && op <= OP_LE) || op == OP_TESTSET;
    bool reads_c = op == OP_GETTABLE || (op >= OP_SETTABUP && op <= OP_SETFIELD && !c_is_constant) ||
                   (op >= OP_ADD && op <= OP_SHR);
    return (reads_b && now.b == 0) || (reads_c && now.c == 0);
}

static void read_code(struct reading *reading, struct function *function, bool is_inner) {
    struct bytecode_facts *facts = reading->facts;
    unsigned chains[256] = {0}; /* How many lookups in a row led to each register. */
    int line = function->first_line;
    for (size_t pc = 0; pc < function->size; pc++) {
        if ((int8_t)function->line_steps[pc] == ABSOLUTE_LINE) {
            take_number(&function->absolute_lines);
            line = (int)take_number(&function->absolute_lines);
        } else {
            line += (int8_t)function->line_steps[pc];
        }
        struct instruction now = decode(function, pc);
        if (now.op == OP_SETUPVAL) note_write(facts, line, function->outermost[now.b], NO_BYTES);
        if (now.op == OP_SETTABUP)
            note_write(facts, line, function->outermost[now.a], function->constants[now.b]);
        if (now.op == OP_GETTABLE || now.op == OP_GETI || now.op == OP_GETFIELD) {
            chains[now.a] = now.a == now.b ? chains[now.a] + 1 : 0;
            if (chains[now.a] > MAX_CHAIN) facts->long_chain_line = line;
        } else if (now.op <= OP_GETTABUP && now.op != OP_SETUPVAL) {
            chains[now.a] = 0;
        }
        if (!is_inner && reading->trusted) reading->handles_self |= handles_self(reading, function, now);
        if (!is_inner || !reading->modules) continue;
        if (loads_require(function, pc)) note_require(reading, function, pc);
        note_global(reading, function, pc, line);
    }
}

/* Pushes the memory of their list. */
static void read_constants(struct reading *reading, struct function *function) {
    size_t count = take_number(&reading->at);
    function->constants = lua_newuserdatauv(reading->L, count * sizeof(struct bytes), 0);
    for (size_t i = 0; i < count; i++) {
        char tag = *reading->at++;
        function->constants[i] = (tag & 15) == LUA_TSTRING ? take_string(&reading->at) : NO_BYTES;
        if (tag == TAG_INTEGER) reading->at += sizeof(lua_Integer);
        if (tag == TAG_FLOAT) reading->at += sizeof(lua_Number);
    }
}

static void read_debug(const char **at, struct function *function) {
    size_t steps = take_number(at);
    function->line_steps = take_bytes(at, steps);
    size_t absolutes = take_number(at);
    function->absolute_lines = *at;
    for (size_t i = 0; i < 2 * absolutes; i++) take_number(at);
    for (size_t locals = take_number(at); locals; locals--) {
        take_string(at);
        take_number(at);
        take_number(at);
    }
    for (size_t i = 0, names = take_number(at); i < names; i++)
        function->is_require[i] = bytes_equal(take_string(at), BYTES("require"));
}

/* The compiler bounds how deep functions nest. */
static void read_function(struct reading *reading, const struct function *parent) {
    const char **at = &reading->at;
    struct function function = {0};
    luaL_checkstack(reading->L, 4, NULL);
    take_string(at); /* The source's name. */
    function.first_line = (int)take_number(at);
    take_number(at);                       /* The last line. */
    const char *shape = take_bytes(at, 3); /* Parameters, varargs, stack size. */
    function.is_outermost = !parent;
    if (!parent && (!shape[0] || shape[1])) reading->handles_self = true;
    function.size = take_number(at);
    function.code = take_bytes(at, function.size * sizeof(uint32_t));
    read_constants(reading, &function);
    for (size_t i = 0, count = take_number(at); i < count; i++) {
        const uint8_t *upvalue =
            (const uint8_t *)take_bytes(at, 3); /* Is a local of the parent, index, kind. */
        function.outermost[i] = !parent ? (uint16_t)(i + 1) : upvalue[0] ? 0 : parent->outermost[upvalue[1]];
        if (parent && parent->is_outermost && upvalue[0] && upvalue[1] == 0) reading->handles_self = true;
    }
    for (size_t inner = take_number(at); inner; inner--) read_function(reading, &function);
    read_debug(at, &function);
    read_code(reading, &function, parent != NULL);
    lua_pop(reading->L, 1);
}

static int append(lua_State *L, const void *data, size_t size, void *dump) {
    (void)L;
    buffer_append(dump, data, size);
    return 0;
}

static void read_top(struct reading *reading) {
    struct buffer *dump = &machine_of(reading->L)->scratch;
    buffer_recycle(dump);
    lua_dump(reading->L, append, dump, false);
    *reading->facts = (struct bytecode_facts){0};
    reading->at = dump->data + HEADER_BYTES;
    read_function(reading, NULL);
    buffer_recycle(dump);
}

void bytecode_read(lua_State *L, struct bytecode_facts *facts, int modules) {
    read_top(&(struct reading){.L = L, .facts = facts, .modules = modules});
}

bool bytecode_only_reads_self(lua_State *L, bool (*trusted)(struct bytes method)) {
    struct bytecode_facts unused;
    struct reading reading = {.L = L, .facts = &unused, .trusted = trusted};
    read_top(&reading);
    return !reading.handles_self;
}
