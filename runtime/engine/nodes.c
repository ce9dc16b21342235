/* What operators see of the members, and do to them. */
#include "base/pack.h"
#include "engine/membership.h"

enum { DRAIN_LOOK_MS = 50, LATE_MS = 4 * ROLL_PERIOD_MS };

const char *engine_name(struct engine *engine) {
    return engine->membership ? engine->membership->name : engine->options.name;
}

uint64_t engine_run(struct engine *engine) { return engine->run; }

int engine_check_store(struct engine *engine, struct error *error) {
    pthread_mutex_lock(&engine->lock);
    const struct error *trouble =
        engine->membership && !engine->failure.code ? &engine->membership->trouble : &engine->failure;
    int rc = (int)trouble->code;
    if (rc) *error = *trouble;
    pthread_mutex_unlock(&engine->lock);
    struct store *store = engine->options.store;
    return rc || !store->check ? rc : store->check(store, error);
}

bool engine_was_buried(struct engine *engine) {
    pthread_mutex_lock(&engine->lock);
    bool buried = engine->buried;
    pthread_mutex_unlock(&engine->lock);
    return buried;
}

static const char *status_of(const struct roll_entry *entry) {
    if (entry->silent_ms >= LATE_MS) return "silent";
    if (!entry->member.draining) return "up";
    return partitions_count(entry->member.leased) ? "draining" : "drained";
}

static void pack_node(struct engine *engine, const struct roll_entry *entry, struct buffer *out) {
    pack_map(out, 5);
    pack_text(out, "name");
    pack_string(out, entry->member.name);
    pack_text(out, "status");
    pack_text(out, status_of(entry));
    pack_text(out, "partitions");
    pack_uint32(out, partitions_count(entry->member.leased));
    pack_text(out, "joined");
    pack_double(out, (double)entry->member.joined_ms / 1000);
    pack_text(out, "self");
    pack_flag(out, entry->member.run == engine->run);
}

static int compare_names(const void *a, const void *b) {
    return bytes_compare(((const struct roll_entry *)a)->member.name,
                         ((const struct roll_entry *)b)->member.name);
}

int engine_nodes(struct engine *engine, struct buffer *out, struct error *error) {
    struct roll_entry alone = {.member = {.run = engine->run,
                                          .name = bytes_of(engine->options.name),
                                          .joined_ms = engine->opened_ms,
                                          .leased = ALL_PARTITIONS}};
    if (engine->membership && membership_refresh_for_client(engine, error)) return (int)error->code;
    pthread_mutex_lock(&engine->lock);
    struct roll roll = engine->membership ? engine->membership->roll : (struct roll){&alone, 1, 0, 0};
    struct roll_entry *sorted = memory_alloc(roll.count * sizeof *sorted);
    memcpy(sorted, roll.entries, roll.count * sizeof *sorted);
    qsort(sorted, roll.count, sizeof *sorted, compare_names);
    pack_array(out, roll.count);
    for (size_t i = 0; i < roll.count; i++) pack_node(engine, &sorted[i], out);
    pthread_mutex_unlock(&engine->lock);
    free(sorted);
    return 0;
}

/* `left` is how many partitions it has. */
static int inspect_drain(struct engine *engine, struct bytes name, uint64_t *run, unsigned *left,
                         struct error *error) {
    if (membership_refresh_for_client(engine, error)) return (int)error->code;
    pthread_mutex_lock(&engine->lock);
    const struct roll *roll = &engine->membership->roll;
    const struct roll_entry *entry = *run ? roll_find(roll, *run) : roll_named(roll, name);
    bool has_taker = false;
    for (size_t i = 0; i < roll->count; i++)
        has_taker |= &roll->entries[i] != entry && !roll->entries[i].member.draining;
    *left = entry ? partitions_count(entry->member.leased) : 0;
    if (entry) *run = entry->member.run;
    pthread_mutex_unlock(&engine->lock);
    if (!*run) return error_set(error, STEMMA_NOT_FOUND, "there is no node '%.*s'", BYTES_ARGS(name));
    return has_taker ? 0
                     : error_set(error, STEMMA_REFUSED, "no other node could take over from %.*s",
                                 BYTES_ARGS(name));
}

int engine_drain(struct engine *engine, struct bytes name, const atomic_bool *stop, struct error *error) {
    if (!engine->membership)
        return error_set(error, STEMMA_REFUSED, "this node is in no cluster, so no other could take over");
    struct commons *commons = engine->membership->commons;
    uint64_t run = 0;
    unsigned left = 0;
    int rc = inspect_drain(engine, name, &run, &left, error);
    if (rc == 0) rc = commons->set_draining(commons, run, true, error);
    while (rc == 0 && left) {
        if (*stop) return error_set(error, STEMMA_UNAVAILABLE, "this node is stopping; the drain goes on");
        pthread_mutex_lock(&engine->lock);
        membership_pause(engine, DRAIN_LOOK_MS);
        pthread_mutex_unlock(&engine->lock);
        rc = inspect_drain(engine, name, &run, &left, error);
    }
    courier_note_posting(engine);
    return rc;
}
