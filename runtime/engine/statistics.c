#include "base/pack.h"
#include "engine/membership.h"

void engine_statistics(struct engine *engine, struct buffer *out) {
    static const char *const names[] = {
        "workers", "resident", "steps",    "dropped",           "faults",
        "stalls",  "commits",  "exported", "exported_payloads", "exported_bytes"};
    enum { OF_WORKERS = 6 };
    uint64_t sums[COUNT_OF(names)] = {0};
    pthread_mutex_lock(&engine->lock);
    EACH_WORKER(worker, engine) {
        const struct core_counts *counts = &worker->counts;
        const uint64_t own[OF_WORKERS] = {
            1, counts->resident, counts->steps, counts->dropped, counts->faults, counts->stalls};
        for (size_t i = 0; i < COUNT_OF(own); i++) sums[i] += own[i];
    }
    sums[OF_WORKERS] = engine->commits;
    if (engine->membership) {
        sums[OF_WORKERS + 1] = engine->membership->messages;
        sums[OF_WORKERS + 2] = engine->membership->payloads;
        sums[OF_WORKERS + 3] = engine->membership->bytes;
    }
    pthread_mutex_unlock(&engine->lock);
    pack_map(out, COUNT_OF(names));
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        pack_text(out, names[i]);
        pack_uint64(out, sums[i]);
    }
}
