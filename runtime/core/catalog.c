#include "core/catalog.h"

#include <inttypes.h>
#include <sched.h>

#include "base/hash.h"

void catalog_close(struct catalog *catalog) {
    for (size_t i = 0; i < CATALOG_BUCKETS; i++) {
        for (struct process *process = catalog->buckets[i], *next; process; process = next) {
            for (struct version *version = process->newest, *older; version; version = older) {
                older = version->older;
                free(version->file);
                free(version->store);
                free(version);
            }
            next = process->next;
            free((char *)process->name.data);
            free(process);
        }
    }
}

struct process *catalog_process(struct catalog *catalog, struct bytes name) {
    struct process *process = catalog->buckets[hash_bytes(name) % CATALOG_BUCKETS];
    while (process && !bytes_equal(process->name, name)) process = process->next;
    return process;
}

struct version *catalog_version(struct catalog *catalog, struct bytes name, uint64_t number) {
    while (UNLIKELY(catalog->changes & 1)) sched_yield();
    struct process *process = catalog_process(catalog, name);
    if (!process) return NULL;
    if (number == 0) return process->current;
    struct version *version = process->newest;
    while (version && version->number != number) version = version->older;
    return version;
}

int catalog_missing(struct bytes process, uint64_t number, struct error *error) {
    if (number == 0)
        return error_set(error, STEMMA_NOT_FOUND, "no process '%.*s' is deployed", BYTES_ARGS(process));
    return error_set(error, STEMMA_NOT_FOUND, "'%.*s' has no version %" PRIu64, BYTES_ARGS(process), number);
}

void catalog_begin(struct catalog *catalog) { catalog->changes++; }
void catalog_end(struct catalog *catalog) { catalog->changes++; }

struct version *catalog_add(struct catalog *catalog, struct bytes name, const struct version *model) {
    struct process *process = catalog_process(catalog, name);
    if (!process) {
        struct process *_Atomic *bucket = &catalog->buckets[hash_bytes(name) % CATALOG_BUCKETS];
        process = memory_zeroed(sizeof *process);
        process->name = bytes_own(name);
        process->next = *bucket;
        *bucket = process;
    }
    struct version *version = memory_zeroed(sizeof *version + catalog->workers * sizeof *version->loaded);
    *version = *model;
    version->process = process;
    version->older = process->newest;
    version->file = bytes_copy(bytes_of(model->file));
    version->store = model->store && *model->store ? bytes_copy(bytes_of(model->store)) : NULL;
    process->newest = version;
    return version;
}

void catalog_add_built_in(struct catalog *catalog, const struct built_in *built_in) {
    struct version model = {
        .number = 1, .traits = built_in->on_demand ? TRAIT_ON_DEMAND : 0, .file = "", .built_in = built_in};
    struct version *version = catalog_add(catalog, bytes_of(built_in->name), &model);
    version->process->current = version;
}
