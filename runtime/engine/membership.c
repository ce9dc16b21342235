/* Joining, leaving, and keeping up with the other nodes. */
#include "engine/membership.h"

#include "base/hash.h"
#include "base/thread.h"

void membership_pause(struct engine *engine, int64_t duration_ms) {
    clock_wait(engine, &engine->membership->changed, clock_real_ms(engine) + duration_ms);
}

int membership_heed(struct engine *engine, int rc, const struct error *error) {
    if (rc == STEMMA_LOST) keeper_fail(engine, error);
    return rc;
}

/* Gives whether partitions have changed hands. */
static bool update_roster(struct roster *roster, const struct roll *roll) {
    for (size_t slot = 0; slot < ROSTER_MEMBERS; slot++)
        if (roster->runs[slot] && !roll_find(roll, roster->runs[slot])) roster->runs[slot] = 0;
    uint64_t owners[STORE_PARTITIONS] = {0};
    for (size_t i = 0, slot = 0; i < roll->count; i++) {
        const struct member *member = &roll->entries[i].member;
        while (slot < ROSTER_MEMBERS && roster->runs[slot]) slot++;
        if (slot < ROSTER_MEMBERS && !roster_has(roster, member->run)) roster->runs[slot] = member->run;
        for (uint32_t partition = 0; partition < STORE_PARTITIONS; partition++)
            if (partitions_have(&member->leased, partition)) owners[partition] = member->run;
    }
    bool has_moved = false;
    for (size_t partition = 0; partition < STORE_PARTITIONS; partition++)
        has_moved |= atomic_exchange(&roster->owners[partition], owners[partition]) != owners[partition];
    return has_moved;
}

/* Gives whether any has gone. */
static bool mourn(struct engine *engine, const struct roll *roll) {
    const struct roll *before = &engine->membership->roll;
    struct outside *outside = engine->options.outside;
    bool any = false;
    for (size_t i = 0; i < before->count; i++) {
        uint64_t run = before->entries[i].member.run;
        if (roll_find(roll, run)) continue;
        any = true;
        if (outside->bereave) outside->bereave(outside, run);
    }
    return any;
}

static void adopt(struct engine *engine, struct roll *roll) {
    struct membership *membership = engine->membership;
    bool is_news = roll->stamp != membership->roll.stamp, has_lost = mourn(engine, roll);
    roll_follow(roll, &membership->roll, clock_steady_ms());
    roll_free(&membership->roll);
    membership->roll = *roll;
    if (!is_news) return;
    bool bereaves = update_roster(&membership->roster, roll) || has_lost;
    membership->balanced = false;
    membership->commons->nudge(membership->commons);
    EACH_WORKER(worker, engine) {
        worker->bereaved |= bereaves;
        if (bereaves) worker_rouse(worker);
    }
    membership->has_lost |= has_lost;
    pthread_cond_broadcast(&membership->changed);
}

int membership_refresh(struct engine *engine, struct error *error) {
    struct membership *membership = engine->membership;
    struct roll roll = {0};
    pthread_mutex_lock(&membership->reading);
    int rc = roll_read(&roll, membership->commons, error);
    if (rc == 0 && !roll_find(&roll, engine->run))
        rc = error_set(error, STEMMA_LOST, "the other nodes took this one for dead, and have its instances");
    if (rc == 0 && roll_hides_changes(&roll, &membership->roll)) {
        rc = deploy_refresh(engine, error);
        if (rc == 0 && engine->options.on_news) rc = engine->options.on_news(engine->options.context, error);
    }
    pthread_mutex_lock(&engine->lock);
    if (rc) roll_forgive(&membership->roll);
    if (rc) roll_free(&roll);
    if (rc == 0) adopt(engine, &roll);
    pthread_mutex_unlock(&membership->reading);
    membership_heed(engine, rc, error);
    pthread_mutex_unlock(&engine->lock);
    return rc;
}

int membership_refresh_for_client(struct engine *engine, struct error *error) {
    return membership_refresh(engine, error) ? (int)(error->code = STEMMA_UNAVAILABLE) : 0;
}

/* A node that has been killed and started again need not wait for its own lease to pass. */
static int bury_forebears(struct engine *engine, struct roll *roll, struct error *error) {
    struct commons *commons = engine->membership->commons;
    int rc = roll_read(roll, commons, error);
    for (size_t i = 0; rc == 0 && i < roll->count; i++) {
        const struct member *member = &roll->entries[i].member;
        if (member->run == engine->options.last_run ||
            (!member->connected && bytes_equal(member->name, bytes_of(engine->options.name))))
            rc = commons->bury(commons, member->run, error);
    }
    roll_free(roll);
    return rc ? rc : roll_read(roll, commons, error);
}

static char *choose_name(const struct roll *roll, const char *wanted) {
    struct buffer name = {0};
    buffer_printf(&name, "%s", wanted);
    for (unsigned number = 2; roll_named(roll, buffer_bytes(&name)); number++) {
        name.size = 0;
        buffer_printf(&name, "%s-%u", wanted, number);
    }
    return name.data;
}

/* `exists` if the roll has changed meanwhile, so that the name or the terms may no longer do. */
static int try_join(struct engine *engine, struct error *error) {
    struct membership *membership = engine->membership;
    struct roll roll = {0};
    int rc = bury_forebears(engine, &roll, error);
    if (rc == 0) rc = roll_check_terms(&roll, engine->options.terms, error);
    if (rc == 0 && roll.count >= ROSTER_MEMBERS)
        rc = error_set(error, STEMMA_FULL, "a cluster has at most %d nodes", ROSTER_MEMBERS);
    free(membership->name);
    membership->name = choose_name(&roll, engine->options.name);
    recovery_draw_run(engine, hash_mix(hash_bytes(bytes_of(membership->name)), roll.stamp));
    struct member member = {.run = engine->run,
                            .name = bytes_of(membership->name),
                            .terms = engine->options.terms,
                            .seen_stamp = roll.stamp};
    roll_free(&roll);
    return rc ? rc : membership->commons->join(membership->commons, &member, error);
}

int membership_join(struct engine *engine, struct error *error) {
    struct membership *membership = engine->membership = memory_zeroed(sizeof *membership);
    membership->commons = engine->options.store->commons;
    pthread_cond_init(&membership->changed, NULL);
    pthread_mutex_init(&membership->reading, NULL);
    engine->roster = &membership->roster;
    engine->cursor.wake_ms = WAKE_NOW_MS; /* What is lost is seen to as each partition is taken up. */
    engine->next_wake_ms = NEVER_MS;

    int rc;
    while ((rc = try_join(engine, error)) == STEMMA_EXISTS) continue;
    membership->joined = rc == 0;
    return rc ? rc : pulse_beat(engine, error);
}

void membership_start(struct engine *engine) {
    struct membership *membership = engine->membership;
    membership->courier = thread_start(courier_main, engine, "stemma-courier", THREAD_WITH_SOCKETS);
    membership->host = thread_start(hail_main, engine, "stemma-host", THREAD_WITH_SOCKETS);
}

void membership_stop(struct engine *engine, bool commit) {
    struct membership *membership = engine->membership;
    if (!commit) membership->commons->abandon(membership->commons);
    pthread_mutex_lock(&engine->lock);
    membership->courier_stops = true;
    pthread_cond_broadcast(&membership->changed);
    pthread_mutex_unlock(&engine->lock);
    membership->commons->nudge(membership->commons);
    pthread_join(membership->courier, NULL);
    pthread_join(membership->host, NULL);
}

void membership_leave(struct engine *engine, bool commit) {
    struct membership *membership = engine->membership;
    struct error ignored; /* The others then do it, once the lease has passed. */
    pthread_mutex_lock(&engine->lock);
    bool leaves = commit && membership->joined && !engine->failure.code && !membership->trouble.code;
    membership->pulse_stops = true;
    pthread_cond_broadcast(&membership->changed);
    pthread_mutex_unlock(&engine->lock);
    if (leaves) membership->commons->bury(membership->commons, engine->run, &ignored);
    if (membership->pulse) pthread_join(membership->pulse, NULL);
    traffic_free(&membership->next);
    traffic_free(&membership->sealed);
    memos_free(&membership->told);
    memos_free(&membership->heard);
    buffer_free(&membership->hails);
    roll_free(&membership->roll);
    pthread_cond_destroy(&membership->changed);
    pthread_mutex_destroy(&membership->reading);
    free(membership->name);
    free(membership);
    engine->membership = NULL;
}
