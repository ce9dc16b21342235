/* An instance as its worker holds it, or what stands at its path in its stead.
 * A resident instance's ancestors in the same scope are resident too. */
#ifndef STEMMA_CORE_INSTANCE_H
#define STEMMA_CORE_INSTANCE_H

#include "base/heap.h"
#include "base/path.h"
#include "core/catalog.h"
#include "core/task.h"
#include "store/store.h"

enum presence {
    PRESENCE_LIVE,
    PRESENCE_RECORD,  /* It has ended. */
    PRESENCE_FORWARD, /* The child here has a scope of its own. */
    PRESENCE_KEY,     /* An idempotency key. */
    PRESENCE_TOTALS,  /* The roll-up of all roots. */
    PRESENCE_ABSENT,
    PRESENCE_LOADING, /* The store has been asked; its mail is what waits for the answer. */
};

/* Stored. ending.c goes through them. */
enum phase {
    PHASE_NONE,
    PHASE_SHIELDS,
    PHASE_CHILDREN,
    PHASE_TASKS,
    PHASE_UNDOS,
    PHASE_TERMINATING,
    PHASE_BACKOFF, /* Before a restart. */
};

enum instance_flag {
    /* Stored. */
    INSTANCE_DURABLE = 1 << 0,
    INSTANCE_PARENT_DURABLE = 1 << 1,
    INSTANCE_UNSTARTED = 1 << 2,
    INSTANCE_INITIALISED = 1 << 3,
    INSTANCE_SUSPENDED = 1 << 4,
    INSTANCE_STALLED = 1 << 5,
    INSTANCE_RESTARTING = 1 << 6,
    INSTANCE_TANGLED = 1 << 7, /* See MESSAGE_TANGLED. */
    INSTANCE_SUSPECT = 1 << 8, /* It may be part of a deadlock. */
    INSTANCE_RETEST = 1 << 9,  /* What its predicates read has changed since they were tried. */
    INSTANCE_TEST_NEWEST = 1 << 10,
    INSTANCE_READS_CLOCK = 1 << 11, /* In a predicate. */
    INSTANCE_TOLD_UNIT = 1 << 12,
    INSTANCE_TOLD = 7 << 12,  /* The status that it last sent up, plus one, if that was all that it sent. */
    INSTANCE_STALE = 1 << 15, /* Its roll-up has changed since. Like INSTANCE_SUSPECT, only in its row. */
    INSTANCE_CASCADING = 1 << 16,
    INSTANCE_STORED_FLAGS = (1 << 21) - 1,

    INSTANCE_BUILT_IN = 1 << 21, /* This and the next two are for built_in.h. */
    INSTANCE_LINGERS = 1 << 22,  /* Its ending has to wait. */
    INSTANCE_BUSY = 1 << 23,     /* It stays resident, and is loaded at once after a restart. */
    INSTANCE_AWAKE = 1 << 24,    /* Its mind and fibers are in the machine. */
    INSTANCE_READY = 1 << 25,
    INSTANCE_DIRTY = 1 << 26,
    INSTANCE_DOUBTED = 1 << 27,     /* What its waits depend on has changed. */
    INSTANCE_ON_TRIAL = 1 << 28,    /* The detective has yet to answer. */
    INSTANCE_RELAYS = 1 << 29,      /* It is stale at PACE_RELAY. */
    INSTANCE_TRANSACTING = 1 << 30, /* It has an item of the kind MESSAGE_TRANSACTION. */
};

/* What most instances never need. */
struct extras {
    struct instance *instance;
    struct link *lists[LIST_COUNT - LIST_COMMON];
    struct item_index index;
    void *askers; /* See askers.c. */
    struct heap timers;
    struct tally *tally;   /* Finds the items of LIST_TALLY. */
    void *built;           /* The mind of a built-in one. */
    uint32_t passed_turns; /* In which its cascade has waited for room. */
    uint32_t overtaken;    /* Messages taken since an event was. */
    uint32_t slot;         /* In the core's heap. */
    uint32_t shields;      /* Tasks that an ending has to wait for, */
    uint32_t unwinding;    /* and those that have been cancelled or have failed, and are not yet through. */
    uint32_t conditions, doomed, condemned, faults;
    uint32_t fetches;        /* Tries in flight. */
    struct attempt *attempt; /* Of its transaction. */
    uint64_t searched;       /* The node's changes when it last asked whom it waits for. */
    uint32_t attempts;       /* Restarts left. */
    int64_t backoff_ms;
};

/* The first two hold those that may be evicted. */
enum shelf { SHELF_LIVE, SHELF_STALE, SHELF_LOADING, SHELF_COUNT };

/* What is stored of an instance, and what of that the store has yet to hear. */
struct ledger {
    struct instance *instance;
    struct link age;
    uint8_t shelf; /* The list that `age` is on. */
    bool exists;   /* The store may have a row under its key. */
    uint8_t store; /* That its row goes to. */
    bool settled;  /* That row is in no other. */
    bool recalled; /* It has been loaded. */
    bool rewrite, new_snapshot, stored_suspect, stored_stale;
    bool stored_waking; /* Its row says WAKE_NOW_MS. */
    uint64_t commit;    /* The last that it was in. */
    int64_t expire_ms;
    struct buffer journal;
    size_t replay_from; /* Entries before it are history only. */
    size_t journal_stored;
    uint64_t entries; /* Since the snapshot. */
    size_t
        effort; /* Of replaying them, beyond reading them, as the bytes of journal that would take as long. */
    struct buffer snapshot;
    uint64_t snapshot_next_id;
    struct buffer dropped; /* Ids. */
    size_t item_bytes, stored_bytes;
};

struct instance {
    struct place *place;
    struct instance *twin;   /* At the same place, in another scope. */
    struct instance *parent; /* NULL at the top of a scope. */
    struct link stale;
    struct version *version;
    struct extras *extras;
    struct ledger *ledger;
    struct link *lists[LIST_COMMON];
    struct mind mind;
    uint64_t incarnation, steps, next_id, next_serial;
    int64_t started_ms, now_ms;
    uint32_t flags;
    uint32_t mail, children;
    uint32_t residents; /* Instances whose `parent` it is. */
    uint32_t suspect;   /* Its index among the core's suspects, plus one. */
    uint16_t scope;     /* The size of the path's prefix that chose its partition. */
    uint16_t private_size;
    uint16_t turns; /* Tasks that hold the turn: more than one only while hooks are nested. */
    uint8_t presence, phase;
};

static inline bool instance_has(const struct instance *instance, uint32_t flags) {
    return instance->flags & flags;
}
static inline bool instance_is_durable(const struct instance *instance) {
    return instance->flags & INSTANCE_DURABLE;
}
static inline bool instance_trait(const struct instance *instance, enum trait trait) {
    return instance->version->traits & trait;
}
static inline struct bytes instance_path(const struct instance *instance) {
    return place_path(instance->place);
}
static inline struct instance *instance_at(const struct place *place, size_t scope) {
    struct instance *instance = place->instances;
    while (instance && instance->scope != scope) instance = instance->twin;
    return instance;
}
static inline uint64_t instance_serial(struct instance *instance) {
    return ++instance->next_serial * ID_KINDS + ID_OF_CORE;
}

struct extras *instance_make_extras(struct instance *instance);
static inline struct extras *instance_extras(struct instance *instance) {
    return instance->extras ? instance->extras : instance_make_extras(instance);
}
#define EXTRA(instance, field) ((instance)->extras ? (instance)->extras->field : 0)

static inline struct link *instance_list(const struct instance *instance, enum list list) {
    if (list < LIST_COMMON) return instance->lists[list];
    return instance->extras ? instance->extras->lists[list - LIST_COMMON] : NULL;
}
/* Each gives an item, whose link comes first in it, or NULL. */
static inline void *item_first(const struct instance *instance, enum list list) {
    return instance_list(instance, list);
}
static inline void *item_last(const struct instance *instance, enum list list) {
    return ring_last(instance_list(instance, list));
}
static inline void *item_after(const struct instance *instance, struct item *item) {
    return ring_after(instance_list(instance, item->list), &item->link);
}
static inline void *item_before(const struct instance *instance, struct item *item) {
    return ring_before(instance_list(instance, item->list), &item->link);
}
/* The body may remove or move `name`, and must leave the list's other items where they are. Items that it
 * puts at the end are not visited. */
/* NOLINTBEGIN(bugprone-macro-parentheses): it declares a variable. */
#define EACH_ITEM(type, name, instance, list)                                                                \
    for (type *name = item_first(instance, list), *name##_last = item_last(instance, list), *name##_next;    \
         name && (name##_next = name == name##_last ? NULL : (type *)name->item.link.next, true);            \
         name = name##_next)
/* NOLINTEND(bugprone-macro-parentheses) */

/* A new one is absent. */
struct instance *instance_new(struct core *core, struct place *place, size_t scope, struct instance *parent);
/* Makes it absent, telling nobody, not even the store. */
void instance_clear(struct core *core, struct instance *instance);
void instance_free(struct core *core, struct instance *instance);
/* Frees an absent one as soon as nothing depends on it. */
void instance_vacate(struct core *core, struct instance *instance);

enum status instance_status(struct instance *instance);
void instance_set(struct core *core, struct instance *instance, uint32_t flags, bool on);
/* Whether the path is strictly below it. */
static inline bool instance_is_above(const struct instance *instance, const struct place *place) {
    return place && place != instance->place && path_within(place_path(place), instance_path(instance));
}
/* Whether its first steps are about to run. */
static inline bool instance_is_starting(const struct instance *instance) {
    uint32_t flags = instance->flags & (INSTANCE_UNSTARTED | INSTANCE_SUSPENDED | INSTANCE_STALLED);
    return flags == INSTANCE_UNSTARTED && instance->phase == PHASE_NONE;
}
static inline bool instance_is_ending(const struct instance *instance) {
    return instance->phase != PHASE_NONE && instance->phase != PHASE_BACKOFF;
}
/* Not before `init`, nor while it waits to begin again. */
static inline bool instance_has_state(const struct instance *instance) {
    return instance_has(instance, INSTANCE_INITIALISED) && instance->phase != PHASE_BACKOFF;
}
/* The `private_size` of its children. */
uint16_t instance_private_size(const struct instance *instance);

#endif
