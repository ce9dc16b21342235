/* The thread that brings in the other nodes' mail, buries the dead, and has this node take its share. */
#include "engine/membership.h"

/* Mail wakes the courier. It looks anyway, since a waking can be lost. */
enum { POLL_MS = 250, HELD_UP_MS = 5, HAUL_BYTES = 2 << 20 };

static const struct parcel *parcels_of(const struct haul *haul) {
    return (const struct parcel *)(void *)haul->parcels.data;
}
static size_t count_of(const struct haul *haul) { return haul->parcels.size / sizeof(struct parcel); }

static void keep(void *context, const struct parcel *parcel) {
    struct haul *haul = context;
    if (parcel->run && haul->leaves_answers) return;
    struct parcel copy = *parcel;
    copy.body.data = bytes_copy(parcel->body);
    haul->bytes += parcel->body.size;
    buffer_append(&haul->parcels, &copy, sizeof copy);
}

static void drop(struct haul *haul) {
    for (size_t i = 0; i < count_of(haul); i++) free((char *)parcels_of(haul)[i].body.data);
    buffer_free(&haul->parcels);
}

/* The mail may speak of a version or a member that is new. */
int haul_take(struct engine *engine, struct haul *haul, struct partitions partitions, size_t most_bytes,
              struct error *error) {
    struct membership *membership = engine->membership;
    struct commons *commons = membership->commons;
    struct buffer known = {0};
    pthread_mutex_lock(&engine->lock);
    buffer_add(&known, buffer_bytes(&membership->sealed.receipts));
    buffer_add(&known, buffer_bytes(&membership->next.receipts));
    uint64_t stamp = 0, known_stamp = membership->roll.stamp;
    pthread_mutex_unlock(&engine->lock);
    int rc = commons->take(commons, partitions, (const struct receipt *)(void *)known.data,
                           known.size / sizeof(struct receipt), most_bytes, keep, haul, &stamp, error);
    buffer_free(&known);
    if (rc == 0 && stamp != known_stamp) rc = membership_refresh(engine, error);
    if (rc) drop(haul);
    return rc;
}

static bool is_answer(const struct envelope *envelope) {
    return envelope->kind == MESSAGE_REPLY && !envelope->to.size;
}

static void hand_in(struct engine *engine, const struct envelope *envelope, struct buffer *inboxes) {
    if (envelope->kind == MESSAGE_HAIL) {
        envelope_pack(&engine->membership->hails, envelope);
        pthread_cond_broadcast(&engine->membership->changed);
        return;
    }
    bool is_placed = envelope->to.size && envelope->kind != MESSAGE_UNMARK;
    struct worker *worker = is_placed ? worker_for(engine, envelope->to, envelope->scope) : engine->workers;
    envelope_pack(inboxes ? &inboxes[worker - engine->workers] : &worker->inbox, envelope);
    worker_rouse(worker);
}

void haul_accept(struct engine *engine, const struct haul *haul, struct buffer *inboxes) {
    for (size_t i = 0; i < count_of(haul); i++) {
        struct unpacking unpacking = {.parcel = parcels_of(haul)[i]};
        struct receipt receipt = {unpacking.parcel.id, unpacking.parcel.partitions};
        buffer_append(&engine->membership->next.receipts, &receipt, sizeof receipt);
        for (struct envelope envelope; parcel_next(&unpacking, &envelope);)
            if (!is_answer(&envelope)) hand_in(engine, &envelope, inboxes);
    }
    if (count_of(haul) && cut_soon(engine)) wake_signal(engine, &engine->keeper);
}

void haul_finish(struct engine *engine, struct haul *haul) {
    pthread_mutex_unlock(&engine->lock);
    for (size_t i = 0; i < count_of(haul); i++) {
        struct unpacking unpacking = {.parcel = parcels_of(haul)[i]};
        for (struct envelope envelope; unpacking.parcel.run && parcel_next(&unpacking, &envelope);) {
            if (memos_concern(&envelope)) memos_unfold(&engine->membership->heard, &envelope);
            if (is_answer(&envelope))
                ticket_answer(engine, envelope.ref, envelope.flags & MESSAGE_OK, envelope.payload);
        }
    }
    drop(haul);
    pthread_mutex_lock(&engine->lock);
}

void courier_note_posting(struct engine *engine) { engine->fleet->postings++; }

bool courier_is_quiet(const struct engine *engine) {
    const struct membership *membership = engine->membership;
    return !membership->courier_busy && !membership->host_busy && !membership->hails.size &&
           !traffic_is_waiting(membership);
}

static bool is_swamped(const struct engine *engine) {
    EACH_WORKER(worker, engine) if (worker->inbox.size > HAUL_BYTES) return true;
    return false;
}

/* Gives whether it has left nothing. While a worker is behind, answers wait too: a client's next request must
 * not overtake what was sent before its answer. */
static bool fetch_mail(struct engine *engine) {
    struct membership *membership = engine->membership;
    struct haul haul = {0};
    struct error error;
    membership->courier_held_up = is_swamped(engine);
    if (membership->courier_held_up) return false;
    struct partitions partitions = membership->roster.held;
    pthread_mutex_unlock(&engine->lock);
    int rc = haul_take(engine, &haul, partitions, HAUL_BYTES, &error);
    pthread_mutex_lock(&engine->lock);
    if (membership_heed(engine, rc, &error) || engine->failure.code) {
        drop(&haul);
        return false;
    }
    bool has_more = haul.bytes >= HAUL_BYTES;
    if (has_more) membership->commons->nudge(membership->commons);
    haul_accept(engine, &haul, NULL);
    haul_finish(engine, &haul);
    if (!has_more) memos_sweep(&membership->heard, &membership->roster);
    return !has_more;
}

static uint64_t find_dead(const struct engine *engine) {
    const struct roll *roll = &engine->membership->roll;
    for (size_t i = 0; i < roll->count; i++)
        if (roll->entries[i].member.run != engine->run && roll_is_dead(&roll->entries[i]))
            return roll->entries[i].member.run;
    return 0;
}

static void call_roll(struct engine *engine) {
    struct commons *commons = engine->membership->commons;
    struct error error;
    uint64_t dead = 0;
    int rc;
    do {
        pthread_mutex_unlock(&engine->lock);
        rc = dead ? commons->bury(commons, dead, &error) : 0;
        if (rc == 0) rc = membership_refresh(engine, &error);
        pthread_mutex_lock(&engine->lock);
    } while (membership_heed(engine, rc, &error) == 0 && (dead = find_dead(engine)));
}

void *courier_main(void *context) {
    struct engine *engine = context;
    struct membership *membership = engine->membership;
    int64_t call_ms = INT64_MIN;
    pthread_mutex_lock(&engine->lock);
    while (!membership->courier_stops && !engine->failure.code) {
        membership->courier_busy = true;
        uint64_t postings = engine->fleet->postings;
        if (clock_steady_ms() >= call_ms) {
            call_roll(engine);
            call_ms = clock_steady_ms() + ROLL_PERIOD_MS;
        }
        if (fetch_mail(engine)) membership->looked = postings;
        regroup(engine);
        membership->courier_busy = false;
        settle_notify(engine);
        if (membership->courier_held_up) {
            membership_pause(engine, HELD_UP_MS);
            continue;
        }
        pthread_mutex_unlock(&engine->lock);
        membership->commons->await(membership->commons, POLL_MS);
        pthread_mutex_lock(&engine->lock);
    }
    pthread_mutex_unlock(&engine->lock);
    return NULL;
}
