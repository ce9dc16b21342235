/* self:transact, and the tx that its function gets. An attempt is one step, which pauses at each statement.
 * After a commit it ends, so that no later error can undo it. After a rollback it goes on, raising the error,
 * so that a bug which nothing catches leaves the instance before the attempt. */
#include "base/pack.h"
#include "behaviour/sandbox.h"
#include "behaviour/self.h"

enum { DEFAULT_ATTEMPTS = 100 };
/* In the frame of transact. What the function has returned, or the error, follows. */
enum { SLOT_FUNCTION = 2, SLOT_TX };
enum { VALUE_DOOM = 1 };

static const char TX[] = "transaction";

/* Any error of a database's dooms the attempt, whether or not the function catches it. */
struct tx {
    enum isolation isolation;
    lua_Integer attempts; /* Left. */
    bool doomed, again;
};

static int ask(lua_State *L, enum sql_verb verb, struct bytes database, struct bytes payload,
               lua_KFunction go_on) {
    struct step *step = machine_of(L)->step;
    step_ask(step, verb, database, payload);
    step->outcome = STEP_WAITING;
    return lua_yieldk(L, 0, 0, go_on);
}

/* Pushes the answer. False if it is an error, which then dooms the tx at `index`. */
static bool take_answer(lua_State *L, int index) {
    struct machine *machine = machine_of(L);
    struct tx *tx = lua_touserdata(L, index);
    value_push(L, &machine->values, machine->step->in.payload);
    int answer = lua_gettop(L);
    if (!lua_istable(L, answer) || value_mark(L, &machine->values, answer) == MARK_LIST) return true;
    tx->doomed = true;
    if (lua_getfield(L, answer, "retry") == LUA_TSTRING)
        tx->again = bytes_equal(value_string(L, -1), BYTES("down")) || --tx->attempts > 0;
    lua_pushnil(L);
    lua_setfield(L, answer, "retry");
    value_push_where(L);
    lua_getfield(L, answer, "message");
    lua_concat(L, 2);
    lua_setfield(L, answer, "message");
    lua_settop(L, answer);
    value_set_mark(L, &machine->values, answer, MARK_ERROR);
    lua_pushvalue(L, answer);
    lua_setiuservalue(L, index, VALUE_DOOM);
    return false;
}

static int after_statement(lua_State *L, int status, lua_KContext context) {
    (void)status, (void)context;
    return take_answer(L, 1) ? 1 : lua_error(L);
}

static struct bytes pack_statement(lua_State *L, const struct tx *tx) {
    struct machine *machine = machine_of(L);
    struct buffer *out = &machine->scratch;
    buffer_recycle(out);
    pack_array(out, 3);
    pack_string(out, library_check_text(L, 3, "the SQL"));
    pack_array(out, (size_t)lua_gettop(L) - 3);
    for (int i = 4; i <= lua_gettop(L) && out->size <= machine->values.limits.message_bytes; i++)
        if (!value_pack_scalar(L, i, lua_type(L, i), out))
            value_raise(L, STEMMA_BAD_VALUE, "$%d must be text, a number, a boolean or stemma.null, not %s",
                        i - 3, value_describe(L, i).text);
    pack_uint32(out, tx->isolation);
    if (out->size > machine->values.limits.message_bytes)
        value_raise(L, STEMMA_LIMIT, "the statement is larger than the limit of %zu bytes",
                    machine->values.limits.message_bytes);
    return buffer_bytes(out);
}

static int run_statement(lua_State *L, enum sql_verb verb) { /* tx:exec(database, sql, ...) */
    const struct tx *tx = luaL_testudata(L, 1, TX);
    if (!tx) value_raise(L, STEMMA_BAD_VALUE, "a method of tx takes a colon, as in tx:exec(database, sql)");
    const struct draft *draft = machine_of(L)->step->fiber->draft;
    if (!draft || draft->tx != tx)
        sandbox_raise(L, "this transaction is over; use tx only within its function");
    self_check_yield(L);
    struct bytes database = library_check_text(L, 2, "a database's name");
    if (database.size > LIMITS_NAME_BYTES)
        value_raise(L, STEMMA_BAD_VALUE, "%s is too long for a database's name, which comes first",
                    quote_text(database).text);
    struct bytes statement = pack_statement(L, tx);
    if (!tx->doomed) return ask(L, verb, database, statement, after_statement);
    lua_getiuservalue(L, 1, VALUE_DOOM);
    return lua_error(L);
}

static int exec(lua_State *L) { return run_statement(L, SQL_EXEC); }
static int query(lua_State *L) { return run_statement(L, SQL_QUERY); }

static int begin_attempt(lua_State *L, int status, lua_KContext context);

static int after_rollback(lua_State *L, int status, lua_KContext context) {
    (void)status, (void)context;
    if (!((const struct tx *)lua_touserdata(L, SLOT_TX))->again) return lua_error(L);
    return self_suspend(L, machine_of(L)->step, WAIT_TRANSACTION, WHEN_NEVER, 0, begin_attempt);
}

/* The error is on top. */
static int roll_back(lua_State *L) {
    const struct tx *tx = lua_touserdata(L, SLOT_TX);
    machine_of(L)->step->fiber->draft->fate = DRAFT_DROPPED;
    return ask(L, tx->again ? SQL_RETRY : SQL_ROLLBACK, NO_BYTES, NO_BYTES, after_rollback);
}

static int give_results(lua_State *L, int status, lua_KContext context) {
    (void)status, (void)context;
    self_woken(L);
    return lua_gettop(L) - SLOT_TX;
}

static int after_commit(lua_State *L, int status, lua_KContext context) {
    (void)status, (void)context;
    struct step *step = machine_of(L)->step;
    if (!take_answer(L, SLOT_TX)) return roll_back(L);
    lua_pop(L, 1);
    step->fiber->draft->fate = DRAFT_KEPT;
    return self_suspend(L, step, WAIT_ALL, WHEN_NEVER, 0, give_results);
}

static int after_function(lua_State *L, int status, lua_KContext context) {
    (void)context;
    guard_check(L);
    value_need_stack(L, LUA_MINSTACK);
    if (status > LUA_YIELD) return roll_back(L);
    if (!((const struct tx *)lua_touserdata(L, SLOT_TX))->doomed)
        return ask(L, SQL_COMMIT, NO_BYTES, NO_BYTES, after_commit);
    lua_getiuservalue(L, SLOT_TX, VALUE_DOOM);
    return roll_back(L);
}

static int begin_attempt(lua_State *L, int status, lua_KContext context) {
    (void)status, (void)context;
    struct step *step = self_woken(L);
    struct tx *tx = lua_touserdata(L, SLOT_TX);
    tx->doomed = tx->again = false;
    lua_settop(L, SLOT_TX);
    lua_pushvalue(L, SLOT_FUNCTION);
    lua_pushvalue(L, SLOT_TX);
    draft_open(step, tx);
    return after_function(L, lua_pcallk(L, 1, LUA_MULTRET, 0, 0, after_function), 0);
}

static struct tx read_options(lua_State *L, int options) {
    static const char *const levels[] = {"", "read committed", "repeatable read", "serializable"};
    struct tx tx = {.attempts = DEFAULT_ATTEMPTS};
    if (!self_check_options(L, options, "transact", (const char *[]){"attempts", "isolation", NULL}))
        return tx;
    tx.attempts = self_check_count(L, options, "attempts", 1, DEFAULT_ATTEMPTS);
    if (lua_getfield(L, options, "isolation") == LUA_TNIL) return tx;
    struct bytes name = library_check_text(L, lua_gettop(L), "isolation");
    for (tx.isolation = ISOLATION_READ_COMMITTED; tx.isolation < COUNT_OF(levels); tx.isolation++)
        if (bytes_equal(name, bytes_of(levels[tx.isolation]))) return tx;
    value_raise(L, STEMMA_BAD_VALUE, "isolation must be \"%s\", \"%s\" or \"%s\"", levels[1], levels[2],
                levels[3]);
}

static int transact(lua_State *L) { /* self:transact(fn, options) */
    static const luaL_Reg methods[] = {{"exec", exec}, {"query", query}, {NULL, NULL}};
    struct step *step = self_waiting(L);
    self_check_function(L, SLOT_FUNCTION, "what to transact");
    if (!step->durable)
        value_raise(L, STEMMA_REFUSED, "a memory-only instance cannot transact: a crash would lose its part");
    struct tx tx = read_options(L, SLOT_TX);
    lua_settop(L, SLOT_FUNCTION);
    *(struct tx *)lua_newuserdatauv(L, sizeof tx, VALUE_DOOM) = tx;
    if (luaL_newmetatable(L, TX)) {
        luaL_setfuncs(L, (const luaL_Reg[]){{"__metatable", NULL}, {NULL, NULL}}, 0);
        luaL_newlib(L, methods);
        lua_setfield(L, -2, "__index");
    }
    lua_setmetatable(L, SLOT_TX);
    return self_suspend(L, step, WAIT_TRANSACTION, (struct when){0, false}, 0, begin_attempt);
}

const luaL_Reg self_sql_methods[] = {{"transact", transact}, {NULL, NULL}};
