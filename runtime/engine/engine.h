/* A node: worker threads around the core, and a thread that commits to the store.
 * Ownership: arguments are borrowed; what a callback gets lasts for the call.
 * Threads: any may call. Callbacks run on the engine's threads, once what led to them is on disk; they must
 * be quick, and of this header may call only engine_ask, engine_withdraw and engine_wake. */
#ifndef STEMMA_ENGINE_ENGINE_H
#define STEMMA_ENGINE_ENGINE_H

#include "core/behaviour.h"
#include "core/built_in.h"
#include "core/notice.h"
#include "core/watchlist.h"
#include "store/store.h"

struct engine;
struct envelope;

/* Engines of one process, on one shared store, that settle together and keep one virtual clock. */
enum { FLEET_ENGINES = 8 };
struct fleet {
    struct engine *engines[FLEET_ENGINES]; /* Its owner fills them in before any of them is waited for. */
    size_t count;
    atomic_uint_least64_t postings; /* Times that one of them has left something for the others. */
};

struct engine_options {
    struct store *store; /* Must outlast the engine; another engine may then open it. */
    const struct behaviour *behaviour;
    const struct built_in *const *built_ins; /* Up to a NULL. */
    struct outside *outside;                 /* Must outlast the engine, which stops it. */
    struct limits limits;
    unsigned workers; /* 0 for one a core. */
    /* Time stands still but for engine_wait and engine_set_clock. It starts at `start_ms`, or if that is 0
     * at the later of the present and the store's last commit. */
    bool virtual_time;
    int64_t start_ms;
    bool verify_replay;
    uint64_t seed;               /* Of all randomness; 0 for one from the system. */
    const char *folder;          /* Where to note steps that crash the process; NULL for nowhere. */
    struct watchlist *watchlist; /* What to give NOTICE_CHANGE of; may be NULL. Must outlast the engine. */
    void (*on_notice)(void *context, const struct notice *notice);
    /* The store has failed. Every ask, open or later, is answered `unavailable`. */
    void (*on_failure)(void *context, const struct error *error);
    void *context;
    bool scatters; /* Places every child `anywhere`. */

    const char *name; /* In a cluster, it gets a number if a living node has this one. */
    /* The rest is for a store that nodes share. */
    struct bytes terms;  /* See roll_check_terms. Like the name, they must outlast the engine. */
    uint64_t last_run;   /* Of an engine that is known to be gone, or 0. */
    struct fleet *fleet; /* May be NULL. */
    /* Notes may have changed. None of these three is called on the store thread, and they may block. */
    int (*on_news)(void *context, struct error *error);
    void (*on_loss)(void *context); /* Another node has gone. May be NULL. */
    /* Answers engine_hail. It must not hail. */
    int (*on_hail)(void *context, struct bytes name, struct bytes question, struct buffer *out,
                   struct error *error);
};

/* Recovers what the store holds. Nothing runs until engine_start, so a deploy can come first. */
int engine_open(const struct engine_options *options, struct engine **opened, struct error *error);
void engine_start(struct engine *engine);
/* The first part of closing, which may be done ahead: it takes no more from other nodes. */
void engine_retire(struct engine *engine, bool commit);
/* With `commit`, what has run is stored first; without, it is dropped as in a crash. Open asks are
 * answered `unavailable`. No other thread may still be in a call. */
void engine_close(struct engine *engine, bool commit);

/* Values are packed; no bytes stand for nil. Times in answers are Unix seconds, as floats. */
enum ask_kind {
    ASK_START,  /* A root. Answers nil, or with `wait` as ASK_RESULT does. */
    ASK_CALL,   /* The reply. */
    ASK_SEND,   /* nil */
    ASK_QUERY,  /* The answer. */
    ASK_RESULT, /* The result, or the error that it ended with. */
    ASK_SUSPEND,
    ASK_RESUME,
    ASK_CANCEL,    /* These three answer nil once the top of the subtree has heard. */
    ASK_TERMINATE, /* nil, once all of the subtree has ended. */
    /* {path, process, version, status, durable, parent?, started, ended?, steps, state, mail, children,
     *  timers, faults (four counts), result?, error?}; a stalled instance's error is its bug. */
    ASK_INSPECT,
    /* Oldest first: [{step, time, version, kind, task, name?, sender?, payload?, error?, outcome, failure?}].
     * `kind` is "init", "run", "message", "hook", "reply", "wake", "timeout", "cancel", "undo",
     * "transaction", or "http" for a try of a call;
     * `outcome` is "returned", "waiting", "failed", "undone" or "noted"; `failure` is what it raised. */
    ASK_HISTORY,
    /* {path, process, version, status, error?, mail, next_timer?, held_by = [path], children = [path],
     *  tasks = [{kind = "run" | "handler" | "hook", name?, sender?, where? = "file:line", undoing, turn,
     *            waits = "call" | "all" | "any" | "settle" | "sleep" | "condition" | "turn" | "ending",
     *            until?, on = [{kind = "call" | "query" | "result" | "conversation", path, name?}]}]}
     * `turn` says that it holds the turn; `children` are those that an ending instance waits for.
     * A queue or topic adds `holds`, which is its state, and `served_by` = [path]. Each list is cut at 100.
     */
    ASK_WAITS,
    ASK_FAULTS,    /* Oldest first: [{id, path, time, name, sender?, payload?, error}] */
    ASK_REDELIVER, /* The fault `number`, or all if that is 0. Answers how many. */
    /* Moves one live instance to version `number`, or the current one if that is 0. Answers true, or false
     * if it is on that version already; `refused`, with the reason, if it stays. */
    ASK_UPGRADE,
    ASK_SUMMARY, /* The roll-up of a subtree, or of every root if the path is empty. */
    /* For keyed work that is no ask. The first gives the answer under the key, or `not_found`. The second
     * keeps the payload as that answer unless there is one, and gives whichever is kept. */
    ASK_RECALL,
    ASK_REMEMBER,
    ASK_BROKER, /* See broker/request.h. */
    ASK_MOVE,   /* Binds a live tree to the store `name`. Answers nil once its root has heard. */
    ASK_CARRY, /* Takes the rows in the payload there, which are of the partition that the whole path chooses.
                */
    ASK_EXCHANGE, /* See bridge/bridge.h. */
};

struct ask {
    enum ask_kind kind;
    struct bytes path; /* From path_parse. */
    struct bytes name;
    struct bytes payload; /* Checked against the limits by the caller. */
    struct bytes extra;   /* For a built-in process. */
    int64_t timeout_ms;   /* 0 for none. */
    uint64_t number;      /* For ASK_START a version, 0 for the current one. */
    bool wait;
    bool dry_run, automatic; /* For ASK_UPGRADE. The second does nothing without upgrade = "auto". */
    bool patient;            /* While a shared store is away it waits, and is not refused. */
    /* An idempotency key, of any bytes, or empty. It commits with the message, and for seven days every ask
     * with that key gets the first one's answer, or `refused` if its fingerprint differs. An answer that
     * says nothing was done and a retry may do better (`full`, a `timeout` not begun) is not kept. */
    struct bytes key, fingerprint;
};

/* Called once for each ask. Unless `ok`, the value is an error: {code, message, source?, ...}. */
typedef void (*answer_handler)(void *context, bool ok, struct bytes value);

/* Returns a ticket. If the store has failed, the handler is called before this returns. */
uint64_t engine_ask(struct engine *engine, const struct ask *ask, answer_handler handler, void *context);
/* The calling thread's asks between these two may be taken up together. It must not wait for one meanwhile.
 */
void engine_begin_batch(void);
void engine_end_batch(struct engine *engine);
/* Makes an open ask time out now. */
void engine_withdraw(struct engine *engine, uint64_t number);

/* For the outside: answers an errand, which is `attended` if it was left for that. */
void engine_answer(struct engine *engine, const struct envelope *answer, bool attended);

enum engine_waited {
    ENGINE_DONE,  /* The flag was set. */
    ENGINE_IDLE,  /* Nothing is under way, all is on disk, and the clock has reached `until_ms`. */
    ENGINE_STUCK, /* Nothing is under way and no timer is left: only another ask can change anything. */
    ENGINE_FAILED /* See on_failure. */
};
/* Blocks. Meanwhile virtual time jumps from timer to timer, but not past `until_ms`. With NEVER_MS it never
 * answers ENGINE_IDLE, and otherwise never ENGINE_STUCK. `done` may be NULL. */
enum engine_waited engine_wait(struct engine *engine, const bool *done, int64_t until_ms);
/* Sets a flag that engine_wait watches. From a callback, time does not jump again before it returns. */
void engine_wake(struct engine *engine, bool *done);

int64_t engine_now_ms(struct engine *engine);
/* Steps virtual time, also backwards, firing nothing on the way: a wall clock being set, or an outage. */
void engine_set_clock(struct engine *engine, int64_t now_ms);
uint64_t engine_random(struct engine *engine);

/* The rest block, and see all that was answered before they were called. */

/* All or nothing. Appends [{process, version, file, changed}], by name. */
int engine_deploy(struct engine *engine, const struct files *files, struct buffer *out, struct error *error);
int engine_rollback(struct engine *engine, struct bytes process, uint32_t number, struct error *error);
/* Appends [{process, version, current, deployed, file, live, auto}], of one process or, if that is empty,
 * all. `auto` is there if the version has upgrade = "auto". */
int engine_versions(struct engine *engine, struct bytes name, struct buffer *out, struct error *error);
/* Appends a version's files, as in struct definition. 0 is the current one. */
int engine_source(struct engine *engine, struct bytes process, uint32_t number, struct buffer *out,
                  struct error *error);
/* Visits instances and records, the memory-only ones too, in the byte order of their paths, on the calling
 * thread. It sets the filter's `now_ms` itself; no `statuses` means all. */
int engine_list(struct engine *engine, const struct row_filter *filter, row_visitor visit, void *context,
                struct error *error);

/* A store's number, as in struct row. `not_found` unless every node has it, as this line of its terms says.
 */
#define ENGINE_STORE_TERM "the store '%s'"
int engine_find_store(struct engine *engine, struct bytes name, uint8_t *number, struct error *error);
/* Returns once every node knows the versions that this one does, and has committed what it had run. */
int engine_catch_up(struct engine *engine, struct error *error);
/* Has the store's own `list` show all that any node has committed. */
int engine_flush(struct engine *engine, struct error *error);

/* {workers, resident, steps, dropped, faults, stalls, commits, exported, exported_payloads, exported_bytes},
 * of this node since it was opened. The last three are of what it has sent to other nodes. */
void engine_statistics(struct engine *engine, struct buffer *out);

const char *engine_name(struct engine *engine);
uint64_t engine_run(struct engine *engine);
/* `unavailable` while the store is away, or once it has failed. */
int engine_check_store(struct engine *engine, struct error *error);
/* Whether it has failed only because the other nodes took it for dead. A new engine may join them. */
bool engine_was_buried(struct engine *engine);
/* Appends [{name, status = "up" | "silent" | "draining" | "drained", partitions, joined, self}], by name. */
int engine_nodes(struct engine *engine, struct buffer *out, struct error *error);
/* Returns once that node has handed over all that it has, or `stop` is set. */
int engine_drain(struct engine *engine, struct bytes name, const atomic_bool *stop, struct error *error);

typedef void (*hail_visitor)(void *context, const char *node, struct bytes answer);
/* Asks each other node, if there are any, and visits the answers; a node that dies meanwhile gives none. They
 * have then seen all deploys and notes from before the call, which is all that an empty name is for.
 * `visit` may be NULL. */
int engine_hail(struct engine *engine, struct bytes name, struct bytes question, hail_visitor visit,
                void *context, struct error *error);

#endif
