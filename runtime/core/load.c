/* Rows that come back from the store. */
#include "core/parts/built_ins.h"
#include "core/parts/errands.h"
#include "core/parts/lifetime.h"
#include "core/parts/mail.h"
#include "core/parts/storage.h"
#include "core/parts/timers.h"

static enum presence presence_of(enum status status) {
    if (status == STATUS_FORWARD) return PRESENCE_FORWARD;
    if (status == STATUS_KEY) return PRESENCE_KEY;
    if (status == STATUS_TOTALS) return PRESENCE_TOTALS;
    return status_is_live(status) || status == STATUS_SHADOW ? PRESENCE_LIVE : PRESENCE_RECORD;
}

/* After a failure the instance is absent, and the engine stops before anything more is stored. */
static bool take_row(struct core *core, struct instance *instance, const struct row *row) {
    struct error *error = &core->failure;
    instance->presence = presence_of(row->status);
    instance->incarnation = row->incarnation;
    struct ledger *ledger = ledger_of(instance);
    ledger->exists = ledger->recalled = true;
    ledger->stored_waking = row->wake_ms == WAKE_NOW_MS;
    ledger->store = row->store;
    ledger_settle(instance);
    ledger->expire_ms = row->expire_ms;
    ledger->stored_bytes = row->body.size;
    core->counts.memory_only += row->status == STATUS_SHADOW;
    if (row->version)
        instance->version = catalog_version(core->options.catalog, path_process(row->path), row->version);
    int rc = row->version && !instance->version
                 ? catalog_missing(path_process(row->path), row->version, error)
                 : image_read(core, instance, row->body, error);
    if (rc == 0) return true;
    error_prefix(error, "the store is damaged at %.*s", BYTES_ARGS(row->path));
    error->code = STEMMA_UNAVAILABLE;
    instance_clear(core, instance);
    return false;
}

void core_loaded(struct core *core, struct bytes path, uint32_t scope, const struct row *row) {
    if (page_is_path(path)) {
        pages_loaded(core, path, row);
        return;
    }
    struct place *place = place_find(&core->places, path);
    struct instance *instance = place ? instance_at(place, scope) : NULL;
    if (!instance || instance->presence != PRESENCE_LOADING) return; /* A spawn has taken its place. */
    struct link *parked = instance->lists[LIST_URGENT];
    instance->lists[LIST_URGENT] = NULL;
    instance->presence = PRESENCE_ABSENT;
    if (row && take_row(core, instance, row) && instance->presence == PRESENCE_LIVE) {
        if (EXTRA(instance, fetches)) fetch_recover(core, instance);
        if (instance->version->built_in) built_in_wake(core, instance);
        /* What fell due while it was away comes before the message that has brought it back. */
        if (instance->extras) timer_fire_own(core, instance);
        core_ready(core, instance);
    }
    ledger_age(core, instance);
    for (struct link *link; (link = ring_shift(&parked));) route(core, (struct message *)link);
}

void core_lose(struct core *core, const struct row *row) {
    struct place *place = place_get(&core->places, row->path);
    struct instance *instance = instance_new(core, place, row->scope, NULL);
    place_release(&core->places, place);
    if (!take_row(core, instance, row)) return;
    const struct built_in *built_in = instance->version ? instance->version->built_in : NULL;
    struct link *sequel = NULL;
    bool is_root = path_parent(row->path).size == 0;
    if (built_in && built_in->lose) built_in->lose(core, instance, &sequel);
    outcome_impose(core, instance, STATUS_LOST);
    outcome_publish(core, instance);
    /* A root's come before the mail that has waited for it. A child's follow the notice to its parent. */
    struct link *first = is_root ? sequel : NULL;
    for (struct link *link; (link = ring_shift(&sequel));) ring_append(&core->queue, link);
    if (first) core->queue = first;
}
