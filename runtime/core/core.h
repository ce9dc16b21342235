/* One worker's share of a node: the instances of its partitions. It does no I/O and reads no clock. The
 * engine sets the time, hands in messages and loaded rows, and carries off what piles up in the buffers.
 * Threads: one at a time. Nothing here is shared with another core but the catalog. */
#ifndef STEMMA_CORE_CORE_H
#define STEMMA_CORE_CORE_H

#include "base/deque.h"
#include "core/instance.h"
#include "core/monitor/rollup.h"
#include "core/outside.h"
#include "core/page.h"
#include "core/roster.h"
#include "core/watchlist.h"

struct core_options {
    unsigned index, workers;
    const struct behaviour *behaviour;
    struct catalog *catalog;
    struct watchlist *watchlist; /* May be NULL. */
    struct limits limits;
    bool verify_replay;
    uint64_t run;                /* Tells this run of the node from the earlier ones. */
    const struct roster *roster; /* NULL unless the node is in a cluster. */
    bool scatters;               /* Every child is placed `anywhere`. */
    uint64_t seed;
    uint64_t salt[2]; /* Random, whatever the seed. */
    const struct outside *outside;
    const char *const *stores; /* The names of those beside the main one. */
    size_t store_count;
    /* Appends a version's source. */
    int (*source)(void *context, const struct version *version, struct buffer *out, struct error *error);
    void *context;
};

/* The records of `outputs`. */
enum output_kind {
    OUTPUT_ANSWER, /* [kind, ticket, ok, value] */
    OUTPUT_NOTICE, /* [kind, and the fields of struct notice] */
    OUTPUT_ERRAND, /* [kind, and the fields of an envelope] */
};

/* Where idempotency keys live, before a hash: no script or client can spell this. */
#define KEY_PATH "/.key:"
#define TOTALS_PATH "/.totals"

/* A wait is looked into for deadlock once it has lasted this long. */
enum { CORE_PATROL_MS = 100 };
/* A row's wake time that means "at start-up, before anything else", and "at once". */
enum { WAKE_LOST_MS = 0, WAKE_NOW_MS = 1 };
/* The engine loads instances this long before their timers are due, and none so near is evicted. */
enum { WAKE_AHEAD_MS = 1000 };

struct core_counts {
    uint64_t steps, dropped, faults, stalls;
    uint64_t holds; /* Times that a sender was held or let go. */
    size_t resident, memory_only, ready;
    size_t awaiting,
        sending; /* Bridges that are owed something, and those that are handing over an outbox. */
};

/* Why an instance's roll-up is stale: for a change of its own, or of a child's. */
enum pace { PACE_OWN, PACE_RELAY, PACE_COUNT };

struct sweep {
    struct link *instances;
    size_t count, left; /* In all, and in the sweep that is under way. */
    int64_t due_ms;
};

struct core {
    struct core_options options;
    int64_t now_ms;

    /* For the engine to carry off. */
    struct buffer *outboxes; /* Envelopes, for each other worker. */
    struct buffer exports;   /* The same, for other nodes. */
    bool posted;             /* To any of them. */
    struct buffer loads;     /* [path, scope] for the store. */
    struct buffer outputs;   /* They wait for the next commit. */
    struct buffer errands;   /* Envelopes for the outside that need not wait. */
    bool gated_errands;      /* Among the outputs. */
    int64_t dormant_ms;      /* The earliest wake time among instances evicted lately. */
    size_t unsealed_bytes;
    struct error failure; /* A stored form made no sense. */
    struct core_counts counts;

    struct buffer poisoned; /* Hashes of the paths whose next step would crash the process. */
    struct instance *volatile running;
    /* If set, it is asked between the steps of one core_work whether the engine wants that to return. */
    bool (*is_wanted)(const struct core *core);

    struct machine *machine;
    struct places places;
    struct link *queue; /* Messages to route. It is empty whenever a step begins. */
    /* Instances with work. Those that one step has set going in bulk, as it spawns or cancels children, take
     * turns with the rest, the latest batch first: so a tree is gone through by depth, with little of it
     * alive at once. */
    struct deque ready, brood, paused;
    size_t hatched;    /* Those at the back of the brood, which are of the present step. */
    size_t brood_debt; /* Turns that the rest get first: one for its last, and for each message that that
                          sent. */
    bool brood_ran;
    unsigned turns;
    struct sweep sweeps[PACE_COUNT];
    int64_t patrol_ms;
    struct rollup rollup;
    struct heap timers; /* Of instances, by their first timer. */
    uint64_t draws, keys;
    size_t gates;
    size_t mail_bytes;                 /* The payloads that wait in all mailboxes. */
    struct buffer dirty, suspects;     /* Of pointers to instances. */
    struct link *shelves[SHELF_COUNT]; /* Of ledgers, oldest first. */
    size_t shelved[SHELF_COUNT];
    struct pages pages;
    struct version *loaded;
    struct detective *detective;
    struct message *question; /* What the running step has paused for. */
    struct buffer answer;     /* To its last direct call. */
    /* Scratch. The first six belong to the running step. */
    struct buffer value, traceback, observed, awaited, report, address, scratch;
};

void core_open(struct core *core, const struct core_options *options);
/* Opens the machine, which a thread has to enter before it runs this core. */
void core_start(struct core *core);
void core_close(struct core *core);

/* Takes in envelopes. Those that are `recovered` were in transit at the last commit. */
void core_receive(struct core *core, struct bytes envelopes, bool recovered);
/* Answers a load; `row` is NULL if the store has none. */
void core_loaded(struct core *core, struct bytes path, uint32_t scope, const struct row *row);
/* Takes a STATUS_SHADOW row at start-up, and tells those who wait for it. */
void core_lose(struct core *core, const struct row *row);

/* Does a little work, mostly one step. False if there was none. */
bool core_work(struct core *core);
/* Routes what has been received, and runs no step but queries. */
void core_route(struct core *core);

/* Begins those of the chores that are due, or if the node is `idle` all. `changes` is the sum of the steps
 * and holds of all cores. False if there was nothing to do. */
bool core_do_chores(struct core *core, int64_t real_ms, bool idle, uint64_t changes);
int64_t core_next_chore_ms(struct core *core, int64_t real_ms);
static inline bool core_has_chores(const struct core *core) {
    return core->suspects.size || core->sweeps[PACE_OWN].count || core->sweeps[PACE_RELAY].count;
}

/* Appends this core's part of a commit, and the messages that it holds outside any instance. */
void core_seal(struct core *core, uint64_t number, struct buffer *rows, struct buffer *transit);
static inline bool core_is_dirty(const struct core *core) { return core->dirty.size || core->outputs.size; }
/* Frees idle instances beyond the limit, of those that commits up to `committed` hold, and unused versions.
 */
void core_evict(struct core *core, uint64_t committed);
bool core_wants_eviction(const struct core *core);

/* Whether the clients of that run of a node may still be there. */
static inline bool core_run_is_live(const struct core *core, uint64_t run) {
    return run == core->options.run || roster_has(core->options.roster, run);
}
/* Another node has gone, and its clients with it. */
void core_bereave(struct core *core);

/* Why a partition had better stay on this node: the first is a must. */
enum pin { PIN_FIRM, PIN_CALLS, PIN_MEMORY, PIN_COUNT };
void core_find_pins(struct core *core, struct partitions pinned[PIN_COUNT]);
/* Forgets partitions that are stored, and appends the envelopes that were on their way to them. */
void core_release(struct core *core, const struct partitions *partitions, struct buffer *messages);

/* Visits the live memory-only instances, in no order. */
void core_census(struct core *core, row_visitor visit, void *context);

#endif
