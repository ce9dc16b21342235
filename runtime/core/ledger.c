#include "base/pack.h"
#include "core/monitor/monitor.h"
#include "core/parts/deadlock.h"
#include "core/parts/history.h"
#include "core/parts/lifetime.h"
#include "core/parts/running.h"
#include "core/parts/storage.h"

/* Records, gaps and sleepers are seldom asked for twice, so few are kept. */
enum { MOST_STALE = 512, MOST_PASSED_OVER = 256 };
enum { LONG_SLEEP_MS = 60000, LIGHT_BYTES = 4096 };

struct ledger *ledger_of(struct instance *instance) {
    if (LIKELY(instance->ledger)) return instance->ledger;
    instance->ledger = memory_alloc(sizeof *instance->ledger);
    *instance->ledger = (struct ledger){.instance = instance, .expire_ms = NEVER_MS};
    return instance->ledger;
}

static void unshelve(struct core *core, struct ledger *ledger) {
    if (!ledger->age.next) return;
    ring_remove(&core->shelves[ledger->shelf], &ledger->age);
    core->shelved[ledger->shelf]--;
}

/* Whether it has settled down for long, and is cheap to bring back. Not if a message has done so already. */
static bool is_sleeper(const struct core *core, const struct instance *instance) {
    const struct ledger *ledger = instance->ledger;
    const struct task *task = item_first(instance, LIST_TASKS);
    return task && task->timer && !task->awaited && !ledger->recalled && !instance->children &&
           instance->extras && heap_next_ms(&instance->extras->timers) - LONG_SLEEP_MS > core->now_ms &&
           ledger->journal.size + ledger->snapshot.size + ledger->item_bytes < LIGHT_BYTES;
}

void ledger_age(struct core *core, struct instance *instance) {
    struct ledger *ledger = instance->ledger;
    enum presence presence = instance->presence;
    unshelve(core, ledger);
    if (presence == PRESENCE_TOTALS) return; /* Part of it is in memory alone. */
    if (!instance_is_durable(instance) && presence != PRESENCE_ABSENT && presence != PRESENCE_LOADING) return;
    bool in_use = (presence == PRESENCE_LIVE && !is_sleeper(core, instance)) ||
                  (presence == PRESENCE_FORWARD && ledger->expire_ms == NEVER_MS);
    ledger->shelf = in_use ? SHELF_LIVE : presence == PRESENCE_LOADING ? SHELF_LOADING : SHELF_STALE;
    ring_append(&core->shelves[ledger->shelf], &ledger->age);
    core->shelved[ledger->shelf]++;
}

void ledger_mark(struct core *core, struct instance *instance) {
    ledger_of(instance);
    instance->flags |= INSTANCE_DIRTY;
    instances_add(&core->dirty, instance);
}

static void free_buffers(struct ledger *ledger) {
    buffer_free(&ledger->journal);
    buffer_free(&ledger->snapshot);
    buffer_free(&ledger->dropped);
}

void ledger_free(struct core *core, struct instance *instance) {
    unshelve(core, instance->ledger);
    free_buffers(instance->ledger);
    free(instance->ledger);
    instance->ledger = NULL;
}

void ledger_restart(struct core *core, struct instance *instance, bool stored) {
    bool exists =
        !instance->ledger || instance->ledger->exists; /* Unless the store has been asked, it may. */
    struct ledger *ledger = ledger_of(instance);
    free_buffers(ledger);
    *ledger = (struct ledger){.instance = instance,
                              .age = ledger->age,
                              .shelf = ledger->shelf,
                              .exists = exists,
                              .store = ledger->store,
                              .settled = ledger->settled,
                              .rewrite = true,
                              .commit = ledger->commit,
                              .expire_ms = NEVER_MS};
    if (stored || exists) ledger_touch(core, instance);
    ledger_age(core, instance);
    bool unused = !instance_has(instance, INSTANCE_DIRTY) && !ledger->commit;
    if (unused && instance->presence == PRESENCE_LIVE) ledger_free(core, instance);
}

static int64_t wake_ms(const struct instance *instance) {
    if (instance->presence != PRESENCE_LIVE && instance->presence != PRESENCE_TOTALS) return NEVER_MS;
    if (instance_has(instance, INSTANCE_BUILT_IN) && instance_has(instance, INSTANCE_READY))
        return WAKE_NOW_MS;
    if (turn_has_step(instance) || ending_can_advance(instance) || instance->suspect || instance->stale.next)
        return WAKE_NOW_MS;
    /* What is in flight keeps it resident, and after a restart has to be looked into. */
    if (EXTRA(instance, fetches) || instance_has(instance, INSTANCE_TRANSACTING | INSTANCE_BUSY))
        return WAKE_NOW_MS;
    return instance->extras ? heap_next_ms(&instance->extras->timers) : NEVER_MS;
}

struct row ledger_row(struct instance *instance) {
    struct row row = {.path = instance_path(instance),
                      .scope = instance->scope,
                      .partition = envelope_partition(instance_path(instance), instance->scope),
                      .store = move_store_of(instance),
                      .incarnation = instance->incarnation,
                      .version = instance->version ? instance->version->number : 0,
                      .faults = EXTRA(instance, faults),
                      .wake_ms = wake_ms(instance),
                      .expire_ms = instance->ledger ? instance->ledger->expire_ms : NEVER_MS,
                      .body = NO_BYTES};
    if (instance->presence != PRESENCE_ABSENT) row.status = instance_status(instance);
    return row;
}

/* Appending costs a step no more than its change; rewriting keeps the row within twice what it holds. */
static bool needs_rewrite(const struct ledger *ledger) {
    size_t history_bytes = ledger->snapshot.size + ledger->journal.size;
    size_t stored_bytes = ledger->stored_bytes + (ledger->new_snapshot ? history_bytes : 0);
    return ledger->rewrite || !ledger->exists ||
           stored_bytes > 2 * (ledger->item_bytes + history_bytes + ledger->instance->mail) + 256;
}

static bool is_astray(const struct core *core, const struct ledger *ledger) {
    return UNLIKELY(core->options.store_count) && ledger->exists && !ledger->settled;
}

/* False if it turns out that there is nothing to store. */
static bool write_row(struct core *core, struct instance *instance, struct buffer *rows) {
    struct ledger *ledger = instance->ledger;
    bool live = instance->presence == PRESENCE_LIVE, shadow = live && !instance_is_durable(instance);
    if (instance->presence == PRESENCE_ABSENT || (!live && !instance_is_durable(instance))) return false;
    if (UNLIKELY(instance_has(instance, INSTANCE_BUILT_IN)) && !shadow && instance->version->built_in->seal)
        instance->version->built_in->seal(core, instance);
    if (live && !shadow) journal_consider(core, instance, JOURNAL_KEPT_ENTRIES);
    if (instance->suspect && !instance->lists[LIST_TASKS] && !instance->phase &&
        !instance_list(instance, LIST_HOLDING))
        probe_acquit(core, instance);
    bool whole = needs_rewrite(ledger);
    struct row row = ledger_row(instance);
    row.change = whole ? ROW_REPLACE : ROW_APPEND;
    row.astray = is_astray(core, ledger);
    if (shadow) row.status = STATUS_SHADOW;
    if (shadow) row.wake_ms = WAKE_LOST_MS;
    size_t start = rows->size, mark = row_pack_begin(rows, &row);
    image_write(instance, whole, rows);
    row_pack_end(rows, mark);
    ledger->stored_bytes = (whole ? 0 : ledger->stored_bytes) + rows->size - mark;
    ledger->stored_waking = row.wake_ms == WAKE_NOW_MS;
    ledger->stored_suspect = instance->suspect;
    ledger->stored_stale = instance->stale.next;
    ledger->rewrite = false;
    if (!shadow || ledger->item_bytes || instance_has(instance, INSTANCE_PARENT_DURABLE)) return true;
    rows->size = start;
    return false;
}

static void seal(struct core *core, struct instance *instance, uint64_t number, struct buffer *rows) {
    struct ledger *ledger = instance->ledger;
    bool exists = write_row(core, instance, rows);
    if (!exists && ledger->exists) {
        struct row row = ledger_row(instance);
        row.change = ROW_DELETE;
        row.astray = is_astray(core, ledger);
        row_pack(rows, &row);
    }
    ledger->exists = exists;
    ledger_settle(instance);
    ledger->commit = number;
    instance->flags &= ~INSTANCE_DIRTY;
    ledger_age(core, instance);
}

static void pack_messages(const struct core *core, struct buffer *out, struct link *ring) {
    for (struct link *link = ring; link; link = ring_after(ring, link)) {
        struct envelope envelope = message_envelope((struct message *)link);
        if (envelope.kind < MESSAGE_PASSING || core->options.roster) envelope_pack(out, &envelope);
    }
}

void core_seal(struct core *core, uint64_t number, struct buffer *rows, struct buffer *transit) {
    for (size_t i = 0; i < instances_count(&core->dirty); i++)
        if (instances_of(&core->dirty)[i]->stale.next) flow_before_seal(core, instances_of(&core->dirty)[i]);
    core_route(core);
    for (size_t i = 0; i < instances_count(&core->dirty); i++)
        seal(core, instances_of(&core->dirty)[i], number, rows);
    pages_seal(core, number, rows);
    buffer_recycle(&core->dirty);
    core->unsealed_bytes = 0;
    struct link *loading = core->shelves[SHELF_LOADING];
    for (struct link *link = loading; link; link = ring_after(loading, link))
        pack_messages(core, transit, CONTAINER_OF(link, struct ledger, age)->instance->lists[LIST_URGENT]);
}

static size_t shelf_limit(const struct core *core, enum shelf shelf) {
    size_t limit = core->options.limits.resident / core->options.workers;
    return shelf == SHELF_STALE && limit > MOST_STALE ? MOST_STALE : limit;
}

bool core_wants_eviction(const struct core *core) {
    return pages_are_crowded(core) || core->shelved[SHELF_LIVE] > shelf_limit(core, SHELF_LIVE) ||
           core->shelved[SHELF_STALE] > shelf_limit(core, SHELF_STALE);
}

static bool evict_from(struct core *core, enum shelf shelf, uint64_t committed) {
    size_t passed_over = 0, resident = core->counts.resident;
    while (core->shelved[shelf] > shelf_limit(core, shelf) && passed_over < core->shelved[shelf]) {
        struct ledger *ledger = CONTAINER_OF(core->shelves[shelf], struct ledger, age);
        struct instance *instance = ledger->instance;
        int64_t due_ms = wake_ms(instance);
        bool unstored = instance_has(instance, INSTANCE_DIRTY) || ledger->commit > committed;
        if (instance->residents) {
            unshelve(core, ledger); /* The last of them to go puts it back. */
        } else if (unstored || instance_has(instance, INSTANCE_READY) ||
                   due_ms - WAKE_AHEAD_MS <= core->now_ms) {
            if (++passed_over == MOST_PASSED_OVER) break;
            ledger_age(core, instance);
        } else {
            if (due_ms < core->dormant_ms) core->dormant_ms = due_ms;
            instance_free(core, instance);
        }
    }
    return core->counts.resident < resident;
}

void core_evict(struct core *core, uint64_t committed) {
    for (bool freed = true; freed;) { /* Either shelf may hold the parents of the other's. */
        freed = evict_from(core, SHELF_STALE, committed);
        freed |= evict_from(core, SHELF_LIVE, committed);
    }
    pages_evict(core, committed);
    mind_sweep(core, false);
}
