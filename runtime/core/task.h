/* Tasks (`run`, or a handler or hook that has waited) and the futures that they wait for. */
#ifndef STEMMA_CORE_TASK_H
#define STEMMA_CORE_TASK_H

#include "core/message.h"
#include "core/step.h"

/* Stored, as are the flags: only ever add to these. */
enum task_kind { TASK_INIT, TASK_RUN, TASK_HANDLER, TASK_HOOK };

enum task_flag {
    TASK_HOLDS_TURN = 1 << 0,
    TASK_SHIELDED = 1 << 1,
    TASK_CANCELLED = 1 << 2,   /* `cancelled` has been raised in it. */
    TASK_UNDOING = 1 << 3,     /* It has failed, and its undos are to run, or running. */
    TASK_CONDITIONAL = 1 << 4, /* It has had futures with an undo. */
    TASK_AWAITS = 1 << 5,      /* Its wait is for some path's result. */
    TASK_OUTWARD = 1 << 6,     /* Its wait is for something that is not below the instance. */
    TASK_SHARES = 1 << 7,      /* Its wait is for another task's future, out of a memory-only state. */
    TASK_REPORTED = 1 << 8,    /* Its wait has been shown to the detective. Never stored. */
};

struct task {
    struct item item;
    struct fiber *fiber; /* While the instance is awake. */
    union {
        struct message *cause; /* NULL for `run`. Once the task has failed, its extra is the error. */
        uint64_t cause_id;     /* While its row is being read. */
    };
    uint64_t wait;  /* Names its wait; 0 if it waits for nothing. */
    uint64_t step;  /* Its last. */
    uint64_t timer; /* The id of the wait's timer, or 0. */
    int64_t since_ms;
    enum wait_mode mode;
    uint32_t awaited; /* Unsettled futures of the wait. */
    uint32_t roots;   /* At least as many as it has futures of roots. */
    uint32_t undos;
};

/* A future's kind is that of the message that asked: spawn, call, query, await or converse. */
enum future_flag {
    FUTURE_CHILD = 1 << 0, /* It is also the record of a live child. */
    FUTURE_ESCALATES = 1 << 1,
    FUTURE_UNDOABLE = 1 << 2,
    FUTURE_TIMED = 1 << 3,
    FUTURE_ARRIVED = 1 << 4,  /* Its last reply is in the mail. */
    FUTURE_ANSWERED = 1 << 5, /* An interim reply has settled it; only its undo still cares. */
    FUTURE_DOOMED = 1 << 6,   /* A child that has been told to end. */
    FUTURE_TANGLED = 1 << 7,  /* A child that has sent MESSAGE_TANGLED. */
    FUTURE_AWAY = 1 << 8,
    FUTURE_QUEUED = 1 << 9, /* A reply for it waits for the turn. */
    FUTURE_SHARED = 1 << 10,
    FUTURE_PUT_OFF = 1 << 11,   /* See MESSAGE_PUT_OFF. */
    FUTURE_CONDEMNED = 1 << 12, /* A child that has been told to terminate. */
};

struct future {
    struct item item;
    struct place *to;
    uint64_t to_incarnation;
    uint64_t task; /* That owns it. */
    uint64_t wait; /* It is awaited while this equals its task's. */
    char name[];
};

static inline struct bytes future_name(const struct future *future) {
    return (struct bytes){future->name, future->item.extent};
}

static inline bool task_has(const struct task *task, enum task_flag flag) { return task->item.flags & flag; }
static inline bool future_has(const struct future *future, enum future_flag flag) {
    return future->item.flags & flag;
}

/* Whether it is answered without waiting for a turn. */
static inline bool future_is_prompt(const struct future *future) {
    enum message_kind kind = future->item.kind;
    return kind == MESSAGE_QUERY || kind == MESSAGE_SUMMARY || kind == MESSAGE_OBSERVE ||
           kind == MESSAGE_FETCH || kind == MESSAGE_SUBSCRIBE;
}

static inline bool future_is_of_root(const struct future *future) {
    return future->item.kind == MESSAGE_SPAWN && !future_has(future, FUTURE_CHILD | FUTURE_ARRIVED);
}

/* Changes a task's flags and mode, and keeps the instance's counts of what its tasks are doing. */
void task_change(struct core *core, struct instance *instance, struct task *task, uint32_t flags,
                 enum wait_mode mode);
void task_count(struct instance *instance, const struct task *task, int change);
/* Puts the task into the wait that its step ended with. */
void task_wait(struct core *core, struct instance *instance, struct task *task, const struct step *step);
/* Lets go of the timer and futures of its wait. */
void task_stop_waiting(struct core *core, struct instance *instance, struct task *task);
/* Takes `message`, which is for this task, or NULL if that has ended. */
void task_enqueue(struct core *core, struct instance *instance, const struct task *task,
                  struct message *message);
/* Queues a MESSAGE_WAKE, _TIMEOUT, _RAISE or _UNDO for its present wait. */
void task_signal(struct core *core, struct instance *instance, const struct task *task,
                 enum message_kind kind, struct bytes payload);
/* Ends its wait by raising an error in it. */
void task_raise(struct core *core, struct instance *instance, struct task *task, struct bytes error);
/* Starts on its undos, after the work that they depend on. */
void task_unwind(struct core *core, struct instance *instance, struct task *task);
void task_next_undo(struct core *core, struct instance *instance, struct task *task);
/* The futures of a wait, newest first: pass NULL for the first, and stop after `awaited` of them. */
struct future *task_next_future(struct instance *instance, uint64_t wait, struct future *after);
/* Frees the task, and gives its cause, which is then on no list. */
struct message *task_drop(struct core *core, struct instance *instance, struct task *task);
/* Tells whoever is owed it how a handler or hook ended. Takes `cause`, which is on no list. */
void task_conclude(struct core *core, struct instance *instance, struct message *cause, bool ok,
                   struct bytes value);

/* Takes the place. It is on no list yet. */
struct future *future_new(enum message_kind kind, uint64_t id, struct place *to, struct bytes name);
/* Both take the message. */
void future_arrive(struct core *core, struct instance *instance, struct future *future,
                   struct message *reply);
void future_on_reply(struct core *core, struct instance *instance, struct message *reply);
/* Runs the step for a reply whose turn it is. */
void future_take(struct core *core, struct instance *instance, struct message *reply);
/* Asks the receiver to give the request up, and to answer it with this error, unless that is STEMMA_OK. */
void future_withdraw(struct core *core, struct instance *instance, const struct future *future,
                     enum error_code code, struct bytes cycle);
void future_drop(struct core *core, struct instance *instance, struct future *future);

#endif
