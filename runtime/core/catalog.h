/* The deployed processes and their versions, without their source.
 * Ownership: nothing is freed before the catalog is. Threads: any may read, with no lock; one at a time
 * may write. */
#ifndef STEMMA_CORE_CATALOG_H
#define STEMMA_CORE_CATALOG_H

#include <stdatomic.h>

#include "core/behaviour.h"
#include "core/built_in.h"

enum { CATALOG_BUCKETS = 1024, CATALOG_DIGEST_BYTES = 16 };

struct version {
    struct process *process;
    struct version *older;
    uint32_t number, traits;
    int64_t keep_ms, deployed_ms;
    char digest[CATALOG_DIGEST_BYTES];
    char *file;
    char *store;                     /* That its roots start in; NULL for the main one. */
    const struct built_in *built_in; /* NULL for one that was deployed. */
    /* One for each worker, which alone touches it. A cache line apart, as `users` changes at every spawn. */
    struct loaded_version {
        struct program *program;
        size_t users;
        struct version *next;
        char padding[40];
    } loaded[];
};

struct process {
    struct process *next;
    struct version *_Atomic newest;
    struct version *_Atomic current;
    struct bytes name;
};

struct catalog {
    struct process *_Atomic buckets[CATALOG_BUCKETS];
    atomic_uint changes; /* Odd during a change. */
    unsigned workers;
};

void catalog_close(struct catalog *catalog);
struct process *catalog_process(struct catalog *catalog, struct bytes name);
/* Number 0 is the current one. NULL if there is none. */
struct version *catalog_version(struct catalog *catalog, struct bytes name, uint64_t number);
/* The `not_found` for when that gave NULL. */
int catalog_missing(struct bytes process, uint64_t number, struct error *error);

/* Between these two, readers wait: a new parent must not spawn the child of before its deploy. */
void catalog_begin(struct catalog *catalog);
void catalog_end(struct catalog *catalog);
/* Its one version is 1. */
void catalog_add_built_in(struct catalog *catalog, const struct built_in *built_in);
/* Copies `model`. Numbers must rise. */
struct version *catalog_add(struct catalog *catalog, struct bytes name, const struct version *model);

#endif
