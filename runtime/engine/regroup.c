/* Partitions change hands with the workers halted and all that they did stored. Then no message is on its way
 * but in an inbox, and the new holder starts as after a restart. */
#include "engine/membership.h"
#include "store/row.h"

/* What is pinned is tried again, ever more seldom, since each try goes through all that is resident. */
enum { FIRST_RETRY_MS = 100, LAST_RETRY_MS = 60000, DRAIN_PATIENCE_MS = 30000 };

static bool halt(struct engine *engine) {
    engine->halted = true;
    workers_visit(engine, NULL, NULL);
    cut_force(engine);
    engine->cuts_barred = true;
    while (cut_is_open(engine) && !engine->failure.code) pthread_cond_wait(&engine->settled, &engine->lock);
    return !engine->failure.code;
}

static void resume(struct engine *engine) {
    engine->halted = engine->cuts_barred = false;
    EACH_WORKER(worker, engine) worker_rouse(worker);
    wake_signal(engine, &engine->keeper);
}

/* Takes the envelopes for these partitions out of `from`, and gives them to `to` or else to their workers. */
static void sift(struct engine *engine, struct buffer *from, const struct partitions *partitions,
                 struct buffer *to) {
    struct buffer staying = {0};
    struct bytes rest = buffer_bytes(from);
    for (struct record record; record_read(&record, &rest);) {
        struct envelope envelope;
        envelope_read(&envelope, &record);
        struct buffer *out = &staying;
        if (envelope_is_for(&envelope, partitions))
            out = to ? to : &worker_for(engine, envelope.to, envelope.scope)->inbox;
        envelope_pack(out, &envelope);
    }
    buffer_free(from);
    *from = staying;
}

struct arrival {
    struct buffer *inboxes;
    struct buffer lost; /* Rows. */
};

static void arrive(struct core *core, void *context) {
    struct arrival *arrival = context;
    core_receive(core, buffer_bytes(&arrival->inboxes[core->options.index]), false);
    buffer_free(&arrival->inboxes[core->options.index]);
    struct bytes rest = buffer_bytes(&arrival->lost);
    for (struct row row; row_unpack(&rest, &row);)
        if (row.partition % core->options.workers == core->options.index) core_lose(core, &row);
}

static void keep_row(void *rows, const struct row *row) { row_pack(rows, row); }

/* From now on, messages between these and the rest of this node go directly. Those that came before, in
 * either direction, are in the store by now. So the mail of all its partitions is taken first. */
static void take_up(struct engine *engine, struct partitions gained) {
    struct membership *membership = engine->membership;
    struct arrival arrival = {.inboxes = memory_zeroed(engine->options.workers * sizeof *arrival.inboxes)};
    struct haul haul = {.leaves_answers = true};
    struct partitions all = partitions_either(membership->roster.held, gained);
    struct error error;
    pthread_mutex_unlock(&engine->lock);
    int fatal = recovery_find_lost(engine, &gained, keep_row, &arrival.lost, &error);
    int rc = fatal ? fatal : haul_take(engine, &haul, all, SIZE_MAX, &error);
    pthread_mutex_lock(&engine->lock);
    if (fatal) keeper_fail(engine, &error);
    if (membership_heed(engine, rc, &error) == 0) {
        membership->roster.held = all;
        EACH_WORKER(worker, engine) {
            arrival.inboxes[worker - engine->workers] = worker->inbox;
            worker->inbox = (struct buffer){0};
        }
        sift(engine, &membership->next.envelopes, &gained, NULL);
        haul_accept(engine, &haul, arrival.inboxes);
        workers_visit(engine, arrive, &arrival);
        engine->next_wake_ms = engine->rewind_ms = WAKE_NOW_MS;
        haul_finish(engine, &haul);
    }
    membership->commons->nudge(membership->commons);
    buffer_free(&arrival.lost);
    free(arrival.inboxes);
}

struct departure {
    struct partitions pinned[PIN_COUNT], leaving;
    struct buffer messages;
};

static void find_pins(struct core *core, void *departure) {
    core_find_pins(core, ((struct departure *)departure)->pinned);
}

static void depart(struct core *core, void *context) {
    struct departure *departure = context;
    core_release(core, &departure->leaving, &departure->messages);
}

/* Only a drain loses what is memory only. That goes last and all at once, as in a crash, since such instances
 * store nothing for each other. */
static struct partitions choose_leaving(const struct membership *membership, struct partitions unwanted,
                                        const struct partitions pinned[PIN_COUNT]) {
    bool is_overdue =
        membership->draining_ms && clock_steady_ms() - membership->draining_ms > DRAIN_PATIENCE_MS;
    struct partitions staying = pinned[PIN_FIRM];
    if (!is_overdue) staying = partitions_either(staying, pinned[PIN_CALLS]);
    if (!membership->draining_ms || partitions_count(staying))
        staying = partitions_either(staying, pinned[PIN_MEMORY]);
    return partitions_without(unwanted, staying);
}

static void let_go(struct engine *engine, struct partitions unwanted) {
    struct membership *membership = engine->membership;
    struct departure departure = {0};
    workers_visit(engine, find_pins, &departure);
    departure.leaving = choose_leaving(membership, unwanted, departure.pinned);
    if (partitions_count(departure.leaving) == 0) return;
    workers_visit(engine, depart, &departure);
    membership->roster.held = partitions_without(membership->roster.held, departure.leaving);
    buffer_add(&membership->next.ahead, buffer_bytes(&departure.messages));
    EACH_WORKER(worker, engine) sift(engine, &worker->inbox, &departure.leaving, &membership->next.ahead);
    buffer_free(&departure.messages);
}

static bool is_time_to_let_go(struct membership *membership) {
    if (membership->balanced_stamp != membership->roll.stamp) membership->retry_pause_ms = 0;
    membership->balanced_stamp = membership->roll.stamp;
    if (membership->retry_pause_ms && clock_steady_ms() < membership->retry_ms) return false;
    bool waits_longer = membership->retry_pause_ms && !membership->draining_ms;
    if (membership->retry_pause_ms < LAST_RETRY_MS)
        membership->retry_pause_ms = waits_longer ? 2 * membership->retry_pause_ms : FIRST_RETRY_MS;
    membership->retry_ms = clock_steady_ms() + membership->retry_pause_ms;
    return true;
}

/* Claims these, or with `giving` gives them up. Whatever comes of it, the next roll says what is leased. */
static bool change_leases(struct engine *engine, struct partitions partitions, bool giving) {
    struct commons *commons = engine->membership->commons;
    struct partitions leased;
    struct error error;
    if (partitions_count(partitions) == 0) return true;
    pthread_mutex_unlock(&engine->lock);
    int rc = giving ? commons->release(commons, partitions, &error)
                    : commons->claim(commons, partitions, &leased, &error);
    if (rc == 0) rc = membership_refresh(engine, &error);
    pthread_mutex_lock(&engine->lock);
    courier_note_posting(engine);
    return membership_heed(engine, rc, &error) == 0;
}

static struct partitions leases(const struct engine *engine) {
    return roll_find(&engine->membership->roll, engine->run)->member.leased;
}

/* One that has been let go of is given up before it is ever taken up again, even if the answer to that was
 * lost: the release may yet come through. */
static bool give_up_leases(struct engine *engine) {
    struct membership *membership = engine->membership;
    if (!change_leases(engine, membership->giving, true)) return false;
    membership->giving = NO_PARTITIONS;
    return true;
}

void regroup(struct engine *engine) {
    struct membership *membership = engine->membership;
    const struct roll_entry *own = roll_find(&membership->roll, engine->run);
    bool is_settled = membership->balanced && !membership->retry_pause_ms;
    if (!own || is_settled || engine->failure.code || membership->courier_stops) return;
    if (own->member.draining && !membership->draining_ms) membership->draining_ms = clock_steady_ms();
    if (!give_up_leases(engine)) return;
    uint64_t stamp = membership->roll.stamp;
    struct partitions share = roll_share(&membership->roll, engine->run);
    if (!change_leases(engine, partitions_both(share, roll_unleased(&membership->roll)), false)) return;

    struct partitions held = membership->roster.held, unwanted = partitions_without(held, share);
    struct partitions gained = partitions_without(leases(engine), held);
    if (partitions_count(unwanted) == 0) membership->retry_pause_ms = 0;
    bool gains = partitions_count(gained),
         loses = partitions_count(unwanted) && is_time_to_let_go(membership);
    if ((gains || loses) && halt(engine)) {
        if (loses) let_go(engine, unwanted);
        if (gains) take_up(engine, gained);
    }
    if (gains || loses) resume(engine);
    membership->giving = partitions_without(held, membership->roster.held);
    if (partitions_count(membership->giving)) cut_force(engine);
    bool is_done = !engine->failure.code && give_up_leases(engine) &&
                   partitions_count(partitions_without(gained, membership->roster.held)) == 0;
    /* A claim whose answer was lost may have brought more than is its share by now. */
    membership->balanced = is_done && stamp == membership->roll.stamp &&
                           partitions_count(partitions_without(gained, share)) == 0;
    if (is_done && !membership->balanced) membership->commons->nudge(membership->commons);
}
