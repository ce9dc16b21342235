/* One step, between the core and a behaviour. The core fills in what happened; the behaviour runs the code,
 * which asks for effects through the functions below, and fills in how it ended. Nothing takes effect until
 * the core keeps the step. In replay the same calls only add to the hash, and answer as they did before.
 * A call that returns an error has changed nothing. */
#ifndef STEMMA_CORE_STEP_H
#define STEMMA_CORE_STEP_H

#include "base/ring.h"
#include "core/behaviour.h"
#include "core/notice.h"

/* Stored: only ever add to these, before STEP_QUERY. */
enum step_kind {
    STEP_INIT,
    STEP_RUN,
    STEP_MESSAGE,
    STEP_HOOK,    /* `name` is the hook's. It gets the sender, if there is one, and then the payload. */
    STEP_REPLY,   /* Settles the future `ref`; the task goes on only with ENTRY_RESUMES. */
    STEP_WAKE,    /* The wait was over when it began, or its predicate holds. */
    STEP_TIMEOUT, /* Also the end of a sleep. */
    STEP_RAISE,   /* The payload is raised in the wait. */
    STEP_UNDO,    /* Runs the newest undo that is due. */
    STEP_UPGRADED,
    STEP_TRY,     /* No step, but a note for people of one try of an HTTP call. */
    STEP_ATTEMPT, /* Of a transaction. Its payload is the list of what its statements answered. */
    /* These change nothing, and are not journaled. */
    STEP_QUERY = 64,
    STEP_SUMMARY,
    STEP_TEST, /* Ends as STEP_RETURNED if the predicate holds or raises, else as STEP_WAITING. */
};

enum entry_flag {
    ENTRY_OK = 1 << 0,
    ENTRY_RESUMES = 1 << 1,
    ENTRY_UNDONE = 1 << 2,   /* It raised. Replay passes over it, but for the future that it settled. */
    ENTRY_SURVIVES = 1 << 3, /* Its task was still there afterwards. */
    ENTRY_WAITED = 1 << 4,
    ENTRY_ASKS = 1 << 5,    /* Somebody wants what its task returns. */
    ENTRY_RENEWED = 1 << 6, /* And nothing else was waiting, so a history could begin after it. */
};

/* A step's input, which is what the journal keeps. */
struct entry {
    enum step_kind kind;
    uint32_t flags, hash;
    uint32_t version; /* That it first ran on, which is also what a replay by another is told. */
    uint64_t number, task, ref;
    int64_t now_ms;
    struct bytes name, sender, payload;
    struct bytes observed; /* What the core answered that the history before does not decide. */
    struct bytes failure;
    struct bytes label; /* Of a delivery; see built_in.h. */
};

enum step_outcome {
    STEP_NOTED, /* No code ran. */
    STEP_RETURNED,
    STEP_WAITING,
    STEP_FAILED, /* It raised a failure, */
    STEP_BUGGY,  /* or a bug; either way the behaviour has put the state back. */
};

/* Stored. */
enum wait_mode {
    WAIT_NONE,
    WAIT_CALL,
    WAIT_ALL, /* Or the first error. */
    WAIT_ANY,
    WAIT_SETTLE,
    WAIT_SLEEP,
    WAIT_CONDITION,
    WAIT_ENDING,      /* The core's own: for the children to end. */
    WAIT_UNWIND,      /* The core's own: for the work that undos depend on. */
    WAIT_TRANSACTION, /* For its next attempt to begin. */
};

enum step_ending { STEP_FINISH, STEP_FAIL, STEP_RENEW, STEP_ENDINGS };

struct step {
    struct entry in;
    struct bytes path;
    bool durable, replaying;
    struct program *program;
    struct mind *mind;
    struct fiber *fiber; /* NULL for a new task; the behaviour then sets it, and the core drops it. */
    uint32_t direct_calls, direct_mail; /* How many more of each may follow in this turn; see below. */

    /* Set by the behaviour. */
    enum step_outcome outcome;
    struct buffer *value;     /* The result or error. */
    struct buffer *traceback; /* Of a bug. */
    uint64_t *hash;           /* What the step sends is folded in here, unless this is NULL. */
    uint64_t locals;          /* For the behaviour: a digest of them, from before the step. */
    uint32_t undos;           /* That its task has. */
    bool shielded;
    size_t allocated_bytes;
    bool wrote;         /* To the state, as far as it can tell. */
    bool locals_intact; /* It has raised, but has changed nothing that its task's undos can see. */

    /* The core's own. */
    struct core *core;
    struct instance *instance;
    struct instance *callee; /* Of its last direct call. */
    struct message *cause;   /* Of a new task. */
    struct link *effects;
    struct message *endings[STEP_ENDINGS];
    enum wait_mode mode;
    uint32_t roots; /* That it has spawned. */
    bool extends, conditional, reports, unwatched;
    struct buffer *trace; /* If set, gets the hash so far and the place in the script, for each effect. */
    int64_t wait_until_ms;
    uint64_t digest, next_id, draws, questions;
};

static inline bool step_has_raised(const struct step *step) { return step->outcome >= STEP_FAILED; }

struct address {
    struct bytes path;    /* As a script gave it. */
    uint64_t incarnation; /* 0 for whichever lives there. */
};

enum step_request {
    REQUEST_CALL,
    REQUEST_QUERY,
    REQUEST_AWAIT,
    REQUEST_CONVERSE,
    REQUEST_SUMMARY,
    REQUEST_OBSERVE,
    REQUEST_SUBSCRIBE,
};
enum step_control {
    CONTROL_SUSPEND,
    CONTROL_RESUME,
    CONTROL_CANCEL,
    CONTROL_TERMINATE,
    CONTROL_HANGUP,
    CONTROL_UNSUBSCRIBE
};

struct request {
    enum step_request kind;
    struct address to;
    struct bytes name, payload;
    struct bytes options; /* For a queue or topic: packed struct post_options, or empty. */
    int64_t timeout_ms;   /* Negative for none. For REQUEST_OBSERVE, the period of summaries. */
    bool undoable;
};

struct spawn {
    struct bytes what, input;
    uint64_t version; /* 0 for the current one. */
    bool as_written;  /* A bare name gets no fresh id. */
    bool memory_only, anywhere, escalates, undoable;
    uint32_t attempts;
    int64_t backoff_ms;
};

struct fetch {
    struct bytes label;   /* For people; at most LIMITS_NAME_BYTES. */
    struct bytes request; /* As in outside.h. */
    uint32_t attempts;
    int64_t backoff_ms, timeout_ms;
    bool idempotent, undoable;
};

/* Stored, within hashes. */
enum sql_verb {
    SQL_EXEC, /* The payload is [text, parameters, isolation], as for the next. */
    SQL_QUERY,
    SQL_COMMIT, /* To the outside, its payload is what the marker is to hold. */
    SQL_ROLLBACK,
    SQL_RETRY,  /* Rolls back, and the step will end by waiting for another attempt. */
    SQL_SETTLE, /* The core's own: finds out for good whether an attempt has committed. */
};

enum isolation {
    ISOLATION_DEFAULT,
    ISOLATION_READ_COMMITTED,
    ISOLATION_REPEATABLE_READ,
    ISOLATION_SERIALIZABLE
};

/* What a request or spawn gives. The path lasts until the next call. */
struct promise {
    uint64_t id;
    struct address to;
};

/* A moment: `ms` from now, or in Unix time. */
struct when {
    int64_t ms;
    bool absolute;
};
#define WHEN_NEVER ((struct when){-1, false})

struct schedule {
    struct when first;
    bool repeats; /* By `cron` if there is one, else every `first.ms`. */
    struct bytes cron, zone;
};

int step_send(struct step *step, struct address to, struct bytes name, struct bytes payload,
              struct error *error);
/* The same with packed struct post_options. */
int step_put(struct step *step, struct address to, struct bytes name, struct bytes payload,
             struct bytes options, struct error *error);
int step_request(struct step *step, const struct request *request, struct promise *promise,
                 struct error *error);
int step_spawn(struct step *step, const struct spawn *spawn, struct promise *promise, struct error *error);
struct promise step_fetch(struct step *step, const struct fetch *fetch);
/* Pauses a STEP_ATTEMPT, which the behaviour leaves as if it waited. The same step is then run on, with the
 * answer as its payload: a count, rows, true for a commit, nothing for a rollback, or an error. That has
 * `retry` if another attempt may do better: "conflict", or "down". A rollback drops the step's effects so
 * far, and the behaviour puts the state back. */
void step_ask(struct step *step, enum sql_verb verb, struct bytes database, struct bytes payload);
int step_control(struct step *step, enum step_control control, struct address to, struct error *error);
int step_timer(struct step *step, const struct schedule *schedule, struct bytes name, struct bytes payload,
               uint64_t *id, struct error *error);
void step_clear(struct step *step, uint64_t id);
/* Takes effect when the step ends. Of each kind the first counts. */
void step_end_with(struct step *step, enum step_ending ending, struct bytes value);
void step_log(struct step *step, enum log_level level, struct bytes text, struct bytes fields);
/* Both take a map by name. Like logs they stay out of the hash, so that an upgrade can add them. */
void step_report(struct step *step, struct bytes values);
void step_count(struct step *step, struct bytes counts);
void step_emit(struct step *step, struct bytes name, struct bytes payload);
uint64_t step_random(struct step *step);
int64_t step_clock_ms(struct step *step);
/* Tells a trace that the task's function has returned. */
void step_return(struct step *step);

/* The wait that the step ends with, and then each of its unsettled futures. With none, it is over. */
void step_wait(struct step *step, enum wait_mode mode, struct when until);
void step_wait_for(struct step *step, uint64_t id);
/* The wait is also for what was left of the one that this step ended. */
void step_wait_on(struct step *step);

/* A direct call is one to an idle instance nearby, whose step runs within the caller's C call. It spares the
 * messages, the future and the wait, and leaves the same steps and journals as they would.
 * This gives the callee if the step, whose task must have no undo or shield, may end with such a call. */
struct instance *step_find_callee(struct step *step, struct address to);
/* Whether either side keeps a journal. If not, the behaviour may hand the payload over by itself. */
bool step_call_is_journaled(const struct step *step);
/* Calls the one just found. The behaviour has ended the step on its side, and is ready to run another.
 * If this is true, `step` has become the next, which has the reply. Otherwise it must end by waiting for
 * `id`.
 */
bool step_call_directly(struct step *step, struct bytes name, struct bytes payload, uint64_t *id);
/* Direct mail is a one-way message that is taken on the heels of another. This is for a step whose handler
 * has returned, with no undo, and which the behaviour has ended on its side. If true, `step` has become the
 * next. */
bool step_take_mail(struct step *step);

#endif
