/* All that an instance holds beside its state is an item on one of its lists: a message, a task or a future.
 * A change moves an item to the end of its list, so a commit finds what changed without looking at the rest.
 * Ownership: the list owns its items; item_add takes, and item_remove gives back. */
#ifndef STEMMA_CORE_ITEM_H
#define STEMMA_CORE_ITEM_H

#include <stdbool.h>
#include <stdint.h>

#include "base/ring.h"

struct core;
struct instance;

/* Stored: only ever add to these. All hold messages, but for the two that say otherwise. */
enum list {
    LIST_MAIL,    /* Waits for the turn. */
    LIST_URGENT,  /* Does not: the start, and what wakes a holder of the turn. */
    LIST_TASKS,   /* Tasks, in the order of their last steps. */
    LIST_FUTURES, /* Futures. */
    LIST_KEPT,    /* What began each task, and those with the fixed ids below. */
    LIST_TIMERS,
    LIST_TIES,     /* Peers, gates, and what it observes or subscribes to. */
    LIST_WATCHERS, /* Requests that the end answers. */
    LIST_FAULTS,
    LIST_OBSERVERS,
    LIST_HELD_BY,  /* Full receivers that slow this instance. */
    LIST_HOLDING,  /* Senders that this one slows. */
    LIST_ASIDE,    /* Mail that an ending instance does not take. */
    LIST_GATED,    /* For a child that `when:missing` has been asked about. */
    LIST_DEFERRED, /* What must not overtake the start. */
    LIST_EVENTS,   /* They wait behind the mail. */
    LIST_TALLY,
    LIST_COUNT,
    LIST_COMMON = LIST_TIMERS, /* Those before it are in every instance, the rest in its extras. */
};

/* An id's low two bits say who chose it, so that replay hands out the same ids as the live steps did. */
enum { ID_OF_STEP, ID_OF_DEADLINE, ID_OF_CORE, ID_OF_NAME, ID_KINDS };
enum {
    ID_OUTCOME = ID_OF_NAME,
    ID_STALL = ID_OUTCOME + ID_KINDS,
    ID_INPUT = ID_STALL + ID_KINDS,
    ID_REPORT = ID_INPUT + ID_KINDS,
    ID_SENT = ID_REPORT + ID_KINDS, /* The roll-up that it last sent up. */
    ID_TRANSACTION = ID_SENT + ID_KINDS,
};
/* For an item that is looked up by what it is about. */
uint64_t item_name(enum list list, uint64_t about, uint64_t detail);

enum item_mark {
    ITEM_CHANGED = 1 << 0, /* Since the last commit. */
    ITEM_STORED = 1 << 1,
    ITEM_OWED = 1 << 2, /* To a durable instance, so stored even by one that is memory only. */
};

struct item {
    struct link link;
    uint64_t id;
    uint8_t list, marks;
    uint8_t kind; /* Of the message, task or future. */
    /* For a message, how deep the path is that `when:missing` last had its say on. For a future, the size
     * of its name. */
    uint8_t extent;
    uint32_t flags;
};

/* Finds items by id. */
struct item_index {
    struct item **slots;
    size_t mask, count;
};
void item_index_add(struct item_index *index, struct item *item);
void item_index_remove(struct item_index *index, const struct item *item);
struct item *item_index_find(const struct item_index *index, uint64_t id);

/* Gives it an id if it has none. */
void item_add(struct core *core, struct instance *instance, enum list list, struct item *item);
void item_remove(struct core *core, struct instance *instance, struct item *item);
void item_move(struct core *core, struct instance *instance, enum list list, struct item *item);
/* Call it with every change to an item. */
void item_touch(struct core *core, struct instance *instance, struct item *item);
/* Removes and frees. */
void item_drop(struct core *core, struct instance *instance, struct item *item);
void item_drop_all(struct core *core, struct instance *instance, enum list list);
/* Put it on a list and take it off without noting that for the store. */
void item_attach(struct core *core, struct instance *instance, enum list list, struct item *item);
void item_detach(struct core *core, struct instance *instance, struct item *item);
/* About what it takes in the store. */
size_t item_weight(const struct item *item);
/* Frees one that is on no list. */
void item_free(struct core *core, enum list list, struct item *item);
/* Only for the lists from LIST_TASKS to LIST_HOLDING. */
void *item_find(struct instance *instance, enum list list, uint64_t id);

#endif
