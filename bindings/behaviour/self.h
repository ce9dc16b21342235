/* What the files behind `self` and behind struct behaviour share. All numbers called references are into the
 * registry, and 0 is none. */
#ifndef STEMMA_BEHAVIOUR_SELF_H
#define STEMMA_BEHAVIOUR_SELF_H

#include "behaviour/library.h"
#include "behaviour/machine.h"
#include "core/step.h"

/* All instances of a version share one `self`, an empty table that reads from `fields`. A function that can
 * neither change its `self` nor pass it on is given `fields` itself, which is quicker to read. */
struct program {
    int self, fields, init, run, on, query, when; /* References. */
    int selves;                                   /* A reference to {function = which of the two it gets}. */
    const void *self_pointer, *fields_pointer;
    /* The state that `fields` has at the moment, which is still that if no state has been let go since. */
    int shown;
    uint64_t shown_at;
    /* The handler that ran last, since one usually runs many times over. */
    int handler, handler_self;
    uint8_t handler_name_size;
    char handler_name[LIMITS_NAME_BYTES];
};

struct fiber {
    struct fiber *next_spare;
    lua_State *thread;
    int thread_reference;
    bool busy;           /* Its thread is in the middle of something. */
    enum step_kind role; /* The kind of step that began it, or STEP_UNDO. */
    bool asked;          /* For its result. */
    int undos;           /* A reference to a list of functions, and of futures that have one. */
    uint64_t called;     /* The request that it waits for without a future. */
    uint32_t undo_count, undos_kept, shields;
    struct buffer sender, label; /* Once it has waited. */
    struct draft *draft;         /* While it is in a transaction's function. */
    uint64_t missing;            /* A hash of the segment that `when:missing` was asked about, or 0. */
};

struct promised {
    uint64_t id, incarnation;
    uint64_t order; /* The step that settled it. */
    bool done, ok;
    bool undoable, undo_due;
    uint16_t path_size;
    char path[];
};

static inline void push_reference(lua_State *L, int reference) {
    lua_rawgeti(L, LUA_REGISTRYINDEX, reference);
}
static inline void drop_reference(lua_State *L, int *reference) {
    if (*reference) luaL_unref(L, LUA_REGISTRYINDEX, *reference);
    *reference = 0;
}

/* fiber.c */
/* Within a step, for direct calls and mail: the first ends it as kept, and the second takes it up again. */
void fiber_leave(struct machine *machine, struct step *step);
void fiber_return(struct machine *machine, struct step *step);
void fiber_step(struct machine *machine, struct step *step);
void fiber_drop(struct machine *machine, struct fiber *fiber);
void fiber_close_spares(struct machine *machine);
void fiber_locate(struct machine *machine, const struct fiber *fiber, struct buffer *out);
/* Takes the value off the top. */
void fiber_add_undo(lua_State *L, struct fiber *fiber);

/* fiber_task.c: what a coroutine begins with. The second goes on to direct mail. */
enum { FIBER_SLOT_FUNCTION = 1 }; /* Where in its frame the task's function is. */
int fiber_begin_task(lua_State *L);
int fiber_begin_tasks(lua_State *L);
int fiber_begin_undo(lua_State *L);

/* fiber_locals.c: a digest of all that the undos of the step's fiber can reach; 0 if that is too much. */
uint64_t fiber_digest_locals(struct machine *machine, const struct step *step);

/* failure.c: errors on their way out of a script, and into one. */
int failure_note_traceback(lua_State *L);
/* Appends the error on top, with its message and source, and gives whether it is a failure and no bug. */
bool failure_pack(lua_State *L, struct buffer *out);
void failure_pack_bug(const struct step *step, struct bytes code, struct bytes message, struct buffer *out);
void failure_push(lua_State *L, struct bytes packed);

/* mind.c */
void mind_show_state(struct machine *machine, struct program *program, const struct mind *mind);
/* Makes the value on top the running instance's state, until the step is undone. */
void mind_replace_state(lua_State *L);
void mind_end_step(struct machine *machine, struct step *step, bool kept);
void mind_push_state(lua_State *L, const struct mind *mind);
void mind_drop(struct machine *machine, struct mind *mind);
void mind_save(struct machine *machine, struct mind *mind, struct buffer *out);
int mind_restore(struct machine *machine, struct mind *mind, struct bytes snapshot, struct error *error);
void mind_show(struct machine *machine, const struct mind *mind, struct buffer *out);
void mind_drop_state(struct machine *machine, int *reference);
/* mind_walk.c */
void mind_copy(struct machine *machine, struct mind *from, struct mind *to, bool durable);
bool mind_equal(struct machine *machine, const struct mind *a, const struct mind *b,
                struct buffer *difference);

/* draft.c: what an attempt has done to the state, which other instances' steps come in the middle of. */
enum draft_fate { DRAFT_OPEN, DRAFT_KEPT, DRAFT_DROPPED };
struct draft {
    enum draft_fate fate; /* Takes effect when the step next pauses or ends. */
    const void *tx;
    int images; /* A reference to a list from state_set_aside. */
    bool flipped, replaced;
    int other_state; /* The one that the attempt has replaced, or while it is flipped its own. */
    uint32_t undo_count;
    uint64_t first_id;
};
void draft_open(struct step *step, const void *tx);
/* Whenever a step with a draft pauses or ends, before mind_end_step. */
void draft_pause(struct machine *machine, struct step *step);
void draft_flip(struct machine *machine, struct mind *mind, struct fiber *fiber);
void draft_drop(struct machine *machine, struct fiber *fiber);

/* future.c */
void future_open(struct machine *machine);
/* `undo` is the index of a function, or 0. */
struct promised *future_push(lua_State *L, const struct promise *promise, int undo);
/* NULL if the value is no future. */
struct promised *future_test(lua_State *L, int index);
void future_push_value(lua_State *L, int index);
/* Pushes the undo and its argument, if the work has succeeded. */
bool future_push_undo(lua_State *L, int index);
void future_settle(struct machine *machine, const struct step *step);
/* For those that a step made which has been undone, should a memory-only state have kept them. */
void future_abandon(struct machine *machine, const struct step *step, uint64_t first_id);

/* self.c */

/* What an effect is charged to its step's memory, beside its payload. */
enum { SELF_EFFECT_BYTES = 128 };
void self_log(lua_State *L, enum log_level level, struct bytes text, struct bytes fields);
/* Pushes `self` and its fields, for the table of the user's methods on top. */
void self_push(lua_State *L);
/* The reference of the `self` for the function on top. */
int self_choose(lua_State *L, struct program *program);
/* These check argument 1. The second also refuses in a query or predicate, and the third wherever nothing can
 * wait. `verb` is for the error. */
struct step *self_step(lua_State *L);
struct step *self_acting(lua_State *L, const char *verb);
struct step *self_waiting(lua_State *L);
void self_check_yield(lua_State *L);
extern const luaL_Reg self_message_methods[], self_life_methods[], self_monitor_methods[],
    self_wait_methods[], self_http_methods[], self_sql_methods[];

/* self_arguments.c. Each raises `bad_value`. */
struct address self_check_address(lua_State *L, int index);
struct bytes self_check_name(lua_State *L, int index);
/* Packs it into the machine's scratch buffer, and into the step's hash. */
struct bytes self_check_value(lua_State *L, struct step *step, int index, const char *what);
struct when self_check_when(lua_State *L, int index, const char *what);
void self_check_function(lua_State *L, int index, const char *what);
/* False for nil. Otherwise leaves a plain table there, which has none but these keys. */
bool self_check_options(lua_State *L, int index, const char *what, const char *const *names);
/* These two push an option, and give its value. */
lua_Integer self_check_count(lua_State *L, int table, const char *name, lua_Integer least,
                             lua_Integer fallback);
bool self_check_flag(lua_State *L, int table, const char *name, bool fallback);
/* Pushes the option `undo`, and gives its index, or 0 if there is none that counts. */
int self_check_undo_option(lua_State *L, int options);
/* False within an undo, where another is ignored. */
bool self_may_add_undo(lua_State *L);

/* self_queue.c */
extern const luaL_Reg self_queue_methods[];
/* Packs the options `headers` and `ttl` of the table there, onto the stack. Empty if it has neither. */
struct bytes self_check_put_options(lua_State *L, struct step *step, int options);
void self_push_message(lua_State *L, const struct step *step);

/* self_wait.c */
/* Ends the step. `go_on` begins with self_woken, which raises what the wait was ended with, if anything. */
int self_suspend(lua_State *L, struct step *step, enum wait_mode mode, struct when until,
                 lua_KContext context, lua_KFunction go_on);
struct step *self_woken(lua_State *L);
/* Makes the request at arguments 2 to 5, and ends the step to wait for its reply. */
int self_ask(lua_State *L, struct step *step, enum step_request kind);
/* Ends the step, to wait for the reply to this request. */
int self_await_reply(lua_State *L, struct step *step, enum step_request kind, uint64_t id);

/* self_call.c: self:call. */
int self_call(lua_State *L);

/* self_message.c: makes the request at arguments 2 to 5, and gives the index of its undo, or 0. */
int self_request(lua_State *L, struct step *step, enum step_request kind, struct promise *promise);

#endif
