/* What the core asks of the language that processes are written in.
 * Threads: each worker opens a machine of its own; `examine` runs anywhere. */
#ifndef STEMMA_CORE_BEHAVIOUR_H
#define STEMMA_CORE_BEHAVIOUR_H

#include "base/error.h"
#include "base/limits.h"

/* Stored: only ever add to these. */
enum trait {
    TRAIT_ON_DEMAND = 1 << 0,
    TRAIT_MEMORY_ONLY = 1 << 1,
    TRAIT_PRIVATE = 1 << 2,
    TRAIT_UPGRADE_AUTO = 1 << 3,
    TRAIT_BUG_FAILS = 1 << 4,
    TRAIT_INIT = 1 << 5, /* From here on: the function or hook is defined. */
    TRAIT_RUN = 1 << 6,
    TRAIT_ENDED = 1 << 7,
    TRAIT_CONVERSATION = 1 << 8,
    TRAIT_MISSING = 1 << 9,
    TRAIT_UPGRADED = 1 << 10,
    TRAIT_SUMMARY = 1 << 11,
    TRAIT_EVENT = 1 << 12,
};

/* A process, as a deploy finds it. */
struct definition {
    struct bytes process;
    struct bytes file; /* That defines it. */
    uint32_t traits;
    int64_t keep_ms;    /* NEVER_MS for "forever". */
    struct bytes store; /* Empty for the main one. */
    /* Its file and all that this requires, packed as {entry = NAME, files = {[NAME] = TEXT}}. The same
     * files always give the same bytes. */
    struct bytes source;
    struct bytes warnings; /* A packed list of texts, or empty. */
};

/* The files of a deploy, by their names below its folder, such as "lib/money.lua". */
struct files {
    const char *const *entries; /* Those to load; they may require others. */
    size_t entry_count;
    /* Appends a file's text. `not_found` if there is none. */
    int (*read)(void *context, const char *name, struct buffer *text, struct error *error);
    void *context;
};

typedef void (*definition_visitor)(void *context, const struct definition *definition);

struct step;
struct machine; /* Runs the steps of one worker. */
struct program; /* A version, loaded into a machine. */
struct fiber;   /* A task, where it waits. */

/* What a machine keeps of one instance. Zeroed, it is an empty state. */
struct mind {
    int state, futures;
};

struct behaviour {
    /* Loads the files apart from any instance, and then visits each process once, by name.
     * `bad_script`, with file and line, if any is wrong; then it visits none. */
    int (*examine)(const struct files *, const struct limits *, definition_visitor, void *, struct error *);

    struct machine *(*open)(const struct limits *);
    void (*close)(struct machine *);
    /* The calling thread takes a machine over, or with NULL lets go of the one that it has. */
    void (*enter)(struct machine *);
    int (*load)(struct machine *, struct bytes process, struct bytes source, struct program **,
                struct error *);
    void (*unload)(struct machine *, struct program *);

    /* Runs one step, live or in replay; see step.h. */
    void (*step)(struct machine *, struct step *);
    void (*drop_fiber)(struct machine *, struct fiber *);
    void (*drop_mind)(struct machine *, struct mind *);

    /* For a fiber that is paused in a transaction: puts the state back as it was last kept, and if called
     * again brings the attempt's changes back. */
    void (*flip)(struct machine *, struct mind *, struct fiber *);

    /* A snapshot of a durable state, which is never empty. */
    void (*save)(struct machine *, struct mind *, struct buffer *out);
    int (*restore)(struct machine *, struct mind *, struct bytes snapshot, struct error *);
    /* Gives an empty mind a copy of another's state. */
    void (*copy)(struct machine *, struct mind *from, struct mind *to, bool durable);
    /* Whether two states are alike. If not, appends the key path of a difference. */
    bool (*equal)(struct machine *, const struct mind *, const struct mind *, struct buffer *difference);

    /* For people: the state as one value, whatever its shape; "file:line" of where a fiber is. */
    void (*show)(struct machine *, const struct mind *, struct buffer *out);
    void (*locate)(struct machine *, const struct fiber *, struct buffer *out);
};

#endif
