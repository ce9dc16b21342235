/* What the files of the engine share. Unless a comment says otherwise, fields and functions are for a holder
 * of the engine's lock, and a core is for its worker alone. */
#ifndef STEMMA_ENGINE_PARTS_H
#define STEMMA_ENGINE_PARTS_H

#include <pthread.h>

#include "core/core.h"
#include "engine/engine.h"

/* What has run is committed within this time even if nobody waits for it. */
enum { COMMIT_DELAY_MS = 10 };
/* How far a worker may run ahead of the store. */
enum { MOST_UNSEALED_BYTES = 4 << 20 };

struct job {
    void (*run)(struct core *core, void *context);
    void *context;
};

/* The work of a worker, or of the keeper. One thread has it at a time. */
struct role {
    struct hand *hand;
    struct worker *worker; /* NULL for the keeper. */
};

struct hand {
    struct engine *engine;
    struct role *role;
    pthread_t thread;
    pthread_cond_t wake;
    bool asleep; /* And not about to be woken. */
    int64_t until_ms;
    struct core *_Atomic core; /* What it is running. */
};

/* What a worker takes with it when it lets go of the lock, and keeps between batches. */
struct shift {
    struct buffer inbox, loaded;
    uint64_t committed, evicted, changes;
    bool forced_chores, bereaved, busy;
};

struct worker {
    struct engine *engine;
    struct role role;
    struct shift shift;
    bool called; /* It has something to look at. */
    bool idle;

    struct buffer inbox;  /* Envelopes. */
    struct buffer loaded; /* Rows, each of which is a ROW_DELETE if the store has none. */
    bool chores_due;
    bool bereaved; /* See core_bereave. */
    const struct job *job;

    /* As of its last look. */
    struct core_counts counts;
    int64_t next_ms;
    bool dirty, urgent, loading, has_chores;
    size_t backlog; /* Instances that are ready, or loading. */
    bool woken;     /* Its inbox has instances to load, which the backlog counts already. */
    bool overfull;  /* With instances that it cannot evict. */
    bool crowded;   /* It has instances to evict. */

    uint64_t sealed; /* The last cut that it has given its part of. */
    /* That part: the worker's until it is sealed, then the keeper's until it is stored. */
    struct buffer rows, transit, outputs;
    bool has_errands;

    _Alignas(64) struct core core;
    int64_t batch_ms; /* When its present batch of steps began. The worker's alone. */
};

struct ticket {
    uint64_t number;
    answer_handler handler;
    void *context;
    uint32_t slot; /* In the heap of deadlines. */
    bool withdrawn;
    uint8_t overdue; /* Beats since then. */
    uint16_t path_size;
    char path[];
};

struct tickets {
    struct buffer table, vacant; /* Of pointers, by the low half of a number; and of indexes into that. */
    uint32_t issued;
    struct heap deadlines;
};

/* Signals that wait for the lock to be let go. */
struct wakes {
    bool deferred;
    unsigned count;
    struct hand *hands[8];
};

struct engine {
    /* These do not change once it is open. */
    struct engine_options options;
    struct worker *workers;
    uint64_t run, salt[2];
    int crash_file;
    struct buffer poisoned;
    int64_t opened_ms;
    struct membership *membership; /* This and the next are NULL unless it is in a cluster. */
    struct roster *roster;
    struct fleet *fleet, alone;

    struct catalog catalog;
    pthread_mutex_t deploying, publishing; /* They are taken in this order, and before the lock. */
    uint64_t rollbacks;                    /* Under the first of them. */
    atomic_uint_least64_t draws;

    pthread_mutex_t lock;
    pthread_cond_t settled;
    struct hand *hands;
    struct role keeper;
    struct wakes wakes;
    bool started, stopping;
    unsigned forcing; /* Threads that wait for a commit. */
    struct error failure;
    bool failure_told, buried;
    bool halted, cuts_barred; /* While partitions change hands. */
    bool visiting;
    uint64_t foreign_changes;  /* Stands for the steps of other nodes. */
    _Atomic int64_t origin_ms; /* In a cluster, the time at which the steady clock read 0. */
    _Atomic int64_t virtual_ms;
    unsigned waiters;
    bool chores_done; /* Since anything last happened. */
    struct tickets tickets;
    size_t errands, unattended; /* In flight, and waiting for engine_wait. */

    /* A commit is a cut across all workers: what each had done by then, and the messages between them. */
    _Atomic uint64_t cut;
    uint64_t committed, commits;
    unsigned unsealed; /* Workers that have yet to give their part. */
    struct buffer transit;
    bool stored_transit, commit_forced;
    int64_t commit_due_ms; /* In real time. */

    struct buffer loads;
    struct buffer *answers; /* To those, for each worker. The keeper's alone, as is the next. */
    int64_t tidy_ms;
    bool keeper_busy;
    /* Of instances that are not resident. The first may be too early, unless it is exact. */
    int64_t next_wake_ms, rewind_ms;
    int64_t scanned_ms; /* In real time. */
    bool wake_exact, scan_forced;
    struct wake_cursor cursor; /* The keeper's alone. */
};

/* NOLINTBEGIN(bugprone-macro-parentheses): it declares a variable. */
#define EACH_WORKER(name, engine)                                                                            \
    for (struct worker *name = (engine)->workers; name < (engine)->workers + (engine)->options.workers;      \
         name++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* clock.c; for any thread. */
int64_t clock_real_ms(const struct engine *engine);
int64_t clock_steady_ms(void);
int64_t clock_coarse_ms(void);
/* With the lock. NEVER_MS waits until it is signalled. */
void clock_wait(struct engine *engine, pthread_cond_t *condition, int64_t until_real_ms);

/* hand.c. Waking a thread takes microseconds, for which the others should not wait at the lock. So after the
 * first of these, the second only notes whom to wake, and the lock must be let go by the third. */
static inline void wake_defer(struct engine *engine) { engine->wakes.deferred = true; }
void wake_signal(struct engine *engine, struct role *role);
void wake_and_unlock(struct engine *engine);
void hands_start(struct engine *engine);
/* It lets go of the lock meanwhile. */
void hands_stop(struct engine *engine);
void hands_free(struct engine *engine);

/* recovery.c; without the lock. */
int recovery_run(struct engine *engine, struct error *error);
void recovery_draw_run(struct engine *engine, uint64_t history);
/* Visits the STATUS_SHADOW rows of these partitions, with their bodies. */
int recovery_find_lost(struct engine *engine, const struct partitions *partitions, row_visitor visit,
                       void *context, struct error *error);

/* worker.c */
/* Has each in turn do this between two batches, and lets go of the lock meanwhile. `run` may be NULL. */
void workers_visit(struct engine *engine, void (*run)(struct core *, void *), void *context);
/* Works until there is nothing to do, and gives the real time at which there next will be. Like keeper_serve,
 * it may leave wakes deferred. */
int64_t worker_serve(struct worker *worker);
void worker_rouse(struct worker *worker);
/* For its inbox: at once, or with the rest of this thread's batch. */
void worker_rouse_soon(struct worker *worker);
struct worker *worker_for(const struct engine *engine, struct bytes path, size_t scope);
/* From outside any instance, to the top of its path. */
void worker_post(struct engine *engine, struct envelope *envelope);

/* cut.c */
/* Begins a cut if one is wanted, and none is under way. */
void cut_consider(struct engine *engine);
/* Has one begin within COMMIT_DELAY_MS. Gives whether the keeper has yet to hear of that. */
bool cut_soon(struct engine *engine);
/* Waits until all that has happened is stored, letting go of the lock meanwhile. */
void cut_force(struct engine *engine);
static inline bool cut_is_open(const struct engine *engine) { return engine->committed != engine->cut; }
/* The keeper's: stores a sealed cut and hands out its outputs, letting go of the lock meanwhile. */
void cut_commit(struct engine *engine);

/* keeper.c: the role that waits for the store. */
int64_t keeper_serve(struct engine *engine);
bool keeper_has_work(struct engine *engine);
/* Stops everything for good. It lets go of the lock meanwhile. */
void keeper_fail(struct engine *engine, const struct error *error);

/* ticket.c */
struct ticket *ticket_issue(struct engine *engine, struct bytes path, answer_handler handler, void *context);
/* Without the lock. */
void ticket_answer(struct engine *engine, uint64_t number, bool ok, struct bytes value);
/* Once a beat: ends those that were withdrawn `beats` ago, since their node is gone or the store has this
 * trouble, which may be NULL. It lets go of the lock meanwhile. */
void ticket_give_up(struct engine *engine, unsigned beats, const struct error *trouble);
/* NULL if it has been answered. The caller frees it. */
struct ticket *ticket_take(struct engine *engine, uint64_t number);
void ticket_expire(struct engine *engine);
/* Answers all that are open with this error. It lets go of the lock meanwhile. */
void ticket_fail_all(struct engine *engine, const struct error *error);

/* errands.c */
/* The record's next fields are an envelope. */
void errands_dispatch(struct engine *engine, struct record *record);
void errands_hand_over(struct worker *worker);
/* The keeper's, without the lock: appends those that must outlast a crash, to be stored with the cut. */
void errands_add_owed(struct engine *engine, struct buffer *transit);
/* Both let go of the lock meanwhile. The second gives those in flight a moment to be answered. */
void errands_attend(struct engine *engine);
void errands_drain(struct engine *engine);
bool errands_are_drained(const struct engine *engine);

/* settle.c: tells engine_wait when nothing is under way. */
void settle_notify(struct engine *engine);

/* deploy.c; without the lock. */
int deploy_recover(struct engine *engine, struct error *error);
/* Takes in what other nodes have deployed. */
int deploy_refresh(struct engine *engine, struct error *error);
int deploy_read_source(void *engine, const struct version *version, struct buffer *out, struct error *error);

/* crash.c; without the lock. */
int crash_open(struct engine *engine, struct error *error);
void crash_close(struct engine *engine);
/* On the thread itself, around its life. */
void crash_watch(struct hand *hand);
void crash_unwatch(void);

#endif
