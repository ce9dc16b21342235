/* The methods of `self` that are about the instance itself: its timers, undos, end, time and log. */
#include "behaviour/sandbox.h"
#include "behaviour/self.h"

static int set_timer(lua_State *L, struct step *step, const struct schedule *schedule) {
    struct bytes name = self_check_name(L, 3);
    struct bytes payload = self_check_value(L, step, 4, "payload");
    struct error error;
    uint64_t id;
    if (step_timer(step, schedule, name, payload, &id, &error)) value_raise_error(L, &error);
    lua_pushinteger(L, (lua_Integer)id);
    return 1;
}

static int after(lua_State *L) { /* self:after(when, name, payload) */
    struct step *step = self_acting(L, "set a timer");
    return set_timer(L, step, &(struct schedule){self_check_when(L, 2, "when"), false, NO_BYTES, NO_BYTES});
}

static int every(lua_State *L) { /* self:every(period, name, payload) */
    struct step *step = self_acting(L, "set a timer");
    struct schedule schedule = {.repeats = true, .cron = NO_BYTES, .zone = NO_BYTES};
    lua_settop(L, 4);
    if (lua_istable(L, 2)) {
        self_check_options(L, 2, "a period", (const char *[]){"cron", "zone", NULL});
        lua_getfield(L, 2, "cron");
        schedule.cron = library_check_text(L, 5, "cron");
        if (lua_getfield(L, 2, "zone") != LUA_TNIL) schedule.zone = library_check_text(L, 6, "zone");
    } else {
        schedule.first.ms = library_check_duration(L, 2, "a period");
    }
    if (!schedule.cron.size && !schedule.first.ms)
        value_raise(L, STEMMA_BAD_VALUE, "a period cannot be empty or zero");
    return set_timer(L, step, &schedule);
}

static int clear(lua_State *L) { /* self:clear(id) */
    struct step *step = self_acting(L, "clear a timer");
    if (lua_isnoneornil(L, 2)) return 0; /* As for a timer that has fired, there is nothing to clear. */
    if (!lua_isinteger(L, 2))
        library_raise_type(L, 2, "a timer's id", "what self:after or self:every returned");
    guard_charge(L, SELF_EFFECT_BYTES);
    step_clear(step, (uint64_t)lua_tointeger(L, 2));
    return 0;
}

static int undo(lua_State *L) { /* self:undo(fn) */
    struct step *step = self_acting(L, "register an undo");
    self_check_function(L, 2, "an undo");
    lua_settop(L, 2);
    if (self_may_add_undo(L)) fiber_add_undo(L, step->fiber);
    return 0;
}

static struct step *ending(lua_State *L, const char *verb) {
    struct step *step = self_acting(L, verb);
    if (step->fiber->role == STEP_UPGRADED) sandbox_raise(L, "when:upgraded cannot %s", verb);
    return step;
}

static int finish(lua_State *L) { /* self:finish(result) */
    struct step *step = ending(L, "finish");
    step_end_with(step, STEP_FINISH, self_check_value(L, step, 2, "result"));
    return 0;
}

static int renew(lua_State *L) { /* return self:renew(input) */
    struct step *step = ending(L, "renew");
    if (step->fiber->role != STEP_RUN) sandbox_raise(L, "only run can renew");
    step_end_with(step, STEP_RENEW, self_check_value(L, step, 2, "input"));
    return 0;
}

/* The error stays out of the step's hash, since its message may name a line. */
static int fail(lua_State *L) { /* return self:fail(err) */
    struct step *step = ending(L, "keep a failing step");
    struct buffer *packed = &machine_of(L)->scratch;
    lua_settop(L, 2);
    packed->size = 0;
    failure_pack(L, packed);
    step_end_with(step, STEP_FAIL, buffer_bytes(packed));
    return 0;
}

static int now(lua_State *L) {
    lua_pushnumber(L, (double)step_clock_ms(self_step(L)) / 1000);
    return 1;
}

static int uuid(lua_State *L) {
    struct step *step = self_step(L);
    unsigned long long high = step_random(step), low = step_random(step);
    char text[40];
    snprintf(text, sizeof text, "%08llx-%04llx-4%03llx-%04llx-%012llx", high >> 32, high >> 16 & 0xffff,
             high & 0xfff, 0x8000 | (low >> 48 & 0x3fff), low & 0xffffffffffff);
    lua_pushstring(L, text);
    return 1;
}

static int log_line(lua_State *L) { /* self:log(level, text, fields) */
    static const char *const levels[] = {"debug", "info", "warn", "error"};
    struct machine *machine = machine_of(L);
    self_step(L);
    lua_settop(L, 4);
    struct bytes name = library_check_text(L, 2, "a log level");
    size_t level = 0;
    while (level < COUNT_OF(levels) && !bytes_equal(name, bytes_of(levels[level]))) level++;
    if (level == COUNT_OF(levels))
        value_raise(L, STEMMA_BAD_VALUE, "%s is no log level; there are debug, info, warn and error",
                    quote_text(name).text);
    if (!lua_isnil(L, 4) && !lua_istable(L, 4)) library_raise_type(L, 4, "a log line's fields", "a table");
    struct bytes text = sandbox_to_text(L, 3);
    buffer_recycle(&machine->scratch);
    if (lua_istable(L, 4)) value_pack(L, &machine->values, 4, "fields", &machine->scratch, NULL);
    self_log(L, (enum log_level)level, text, buffer_bytes(&machine->scratch));
    return 0;
}

static int close_shield(lua_State *L) {
    machine_of(L)->step->fiber->shields--;
    return 0;
}

enum { SLOT_SHIELD = 1 };

static int leave_shield(lua_State *L, int status, lua_KContext context) {
    (void)status, (void)context;
    return lua_gettop(L) - SLOT_SHIELD;
}

/* A to-be-closed slot ends it, as a protected call would lose the traceback of a bug. */
static int shield(lua_State *L) { /* self:shield(fn) */
    struct step *step = self_step(L);
    self_check_function(L, 2, "what to shield");
    if (L == machine_of(L)->root && !machine_of(L)->barrier.read_only) { /* Nothing else can wait. */
        lua_newuserdatauv(L, 0, 0);
        if (luaL_newmetatable(L, "shield"))
            luaL_setfuncs(L, (const luaL_Reg[]){{"__close", close_shield}, {NULL, NULL}}, 0);
        lua_setmetatable(L, -2);
        lua_insert(L, SLOT_SHIELD);
        lua_remove(L, SLOT_SHIELD + 1);
        lua_toclose(L, SLOT_SHIELD);
        step->fiber->shields++;
    }
    lua_callk(L, lua_gettop(L) - SLOT_SHIELD - 1, LUA_MULTRET, 0, leave_shield);
    return leave_shield(L, LUA_OK, 0);
}

const luaL_Reg self_life_methods[] = {
    {"after", after},   {"every", every},  {"clear", clear},   {"undo", undo},
    {"finish", finish}, {"renew", renew},  {"fail", fail},     {"now", now},
    {"uuid", uuid},     {"log", log_line}, {"shield", shield}, {NULL, NULL},
};
