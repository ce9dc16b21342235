/* Leases in the named stores follow those in the main one: a node joins and claims there afterwards, and
 * releases there first. So a member of a named store that the main one lacks is dead. */
#include "store/named/parts.h"

enum { PAUSE_US = 200000 };

static struct named *self_of(struct commons *commons) { return CONTAINER_OF(commons, struct named, commons); }
static struct commons *main_of(struct commons *commons) { return self_of(commons)->depots->store->commons; }

struct roll_call {
    uint64_t own;
    struct partitions leased;
    GHashTable *others; /* Their runs. */
};

static void note_member(void *context, const struct member *member) {
    struct roll_call *call = context;
    if (member->run == call->own)
        call->leased = member->leased;
    else
        g_hash_table_add(call->others, g_memdup2(&member->run, sizeof member->run));
}

/* The caller frees `others`. Without commons, this node has all. */
static int call_roll(uint64_t own, struct commons *commons, struct roll_call *call, struct error *error) {
    uint64_t stamp;
    *call = (struct roll_call){own, commons ? NO_PARTITIONS : ALL_PARTITIONS,
                               g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL)};
    return commons ? commons->members(commons, note_member, call, &stamp, error) : 0;
}

static int bury_strangers(struct named *self, struct commons *commons, struct error *error) {
    struct roll_call there, living = {0};
    int rc = call_roll(self->run, commons, &there, error);
    if (rc == 0) rc = call_roll(self->run, self->depots->store->commons, &living, error);
    GHashTableIter each;
    g_hash_table_iter_init(&each, there.others);
    for (gpointer run; !rc && g_hash_table_iter_next(&each, &run, NULL);)
        if (!g_hash_table_contains(living.others, run)) rc = commons->bury(commons, *(uint64_t *)run, error);
    g_hash_table_destroy(there.others);
    g_clear_pointer(&living.others, g_hash_table_destroy);
    return rc;
}

static int lease(struct named *self, struct depot *depot, struct partitions wanted, struct error *error) {
    struct commons *commons = depot->store->commons;
    struct partitions leased;
    if (!commons) return 0;
    if (bury_strangers(self, commons, error) || commons->claim(commons, wanted, &leased, error))
        return (int)error->code;
    if (partitions_count(partitions_without(wanted, leased)) == 0) return 0;
    return error_set(error, STEMMA_UNAVAILABLE, "another node still has a part of the store '%s'",
                     named_name(self, depot));
}

static int lease_gained(struct named *self, struct partitions *gained, struct error *error) {
    struct roll_call call;
    int rc = call_roll(self->run, self->depots->store->commons, &call, error);
    g_hash_table_destroy(call.others);
    *gained = partitions_without(call.leased, partitions_either(self->held, self->giving));
    if (rc || partitions_count(*gained) == 0) return rc;
    rc = named_check_outboxes(self, error);
    EACH_NAMED(depot, self) if (!rc) rc = lease(self, depot, *gained, error);
    return rc;
}

int named_enter(struct named *self, struct error *error) {
    pthread_mutex_lock(&self->turn);
    uint64_t stamp = self->stamp;
    if (stamp == self->held_stamp) return 0;
    struct partitions gained;
    struct error trouble;
    int rc;
    while ((rc = lease_gained(self, &gained, &trouble)) == STEMMA_UNAVAILABLE && self->store.commons &&
           !self->abandoned)
        g_usleep(PAUSE_US);
    if (rc) *error = trouble;
    EACH_NAMED(depot, self) if (!rc) rc = named_catch_up(self, depot, gained, error);
    if (rc) return rc;
    self->held = partitions_either(self->held, gained);
    self->held_stamp = stamp;
    return 0;
}

int named_leave(struct named *self, int rc) {
    pthread_mutex_unlock(&self->turn);
    return rc;
}

int named_join(struct named *self, const struct member *member, struct error *error) {
    int rc = 0;
    self->run = member->run;
    EACH_DEPOT(depot, self) {
        struct commons *commons = depot->store->commons;
        if (!commons || rc) continue;
        struct roll_call call;
        uint64_t run = member->run;
        rc = call_roll(0, commons, &call, error);
        if (rc == 0 && depot != self->depots && g_hash_table_contains(call.others, &run))
            rc = error_set(error, STEMMA_REFUSED, "the store '%s' is in the same database as another",
                           named_name(self, depot));
        g_hash_table_destroy(call.others);
        struct member joining = *member;
        if (depot != self->depots) joining.seen_stamp = 0;
        if (rc == 0) rc = commons->join(commons, &joining, error);
    }
    return rc;
}

static int join(struct commons *commons, const struct member *member, struct error *error) {
    return named_join(self_of(commons), member, error);
}

int named_beat(struct named *self, struct error *error) {
    int64_t now_ms;
    int rc = 0;
    EACH_NAMED(depot, self) {
        struct commons *commons = depot->store->commons;
        if (commons && !rc) rc = commons->beat(commons, &now_ms, error);
    }
    return rc;
}

/* So that a node says that it is unwell while any of its stores is away. */
static int beat(struct commons *commons, int64_t *now_ms, struct error *error) {
    int rc = main_of(commons)->beat(main_of(commons), now_ms, error);
    return rc ? rc : named_beat(self_of(commons), error);
}

static int members(struct commons *commons, member_visitor visit, void *context, uint64_t *stamp,
                   struct error *error) {
    int rc = main_of(commons)->members(main_of(commons), visit, context, stamp, error);
    if (rc == 0) self_of(commons)->stamp = *stamp;
    return rc;
}

static int flush(struct commons *commons, struct error *error) {
    int rc = 0;
    EACH_DEPOT(depot, self_of(commons))
    if (!rc) rc = depot->store->commons->flush(depot->store->commons, error);
    return rc;
}

/* Until one succeeds, a release that has failed may yet come through. */
static int release(struct commons *commons, struct partitions partitions, struct error *error) {
    struct named *self = self_of(commons);
    int rc = 0;
    pthread_mutex_lock(&self->turn);
    self->held = partitions_without(self->held, partitions);
    self->giving = partitions_either(self->giving, partitions);
    EACH_NAMED(depot, self)
    if (!rc) rc = depot->store->commons->release(depot->store->commons, partitions, error);
    if (rc == 0) rc = main_of(commons)->release(main_of(commons), partitions, error);
    if (rc == 0) self->giving = partitions_without(self->giving, partitions);
    return named_leave(self, rc);
}

static void abandon(struct commons *commons) {
    self_of(commons)->abandoned = true;
    EACH_DEPOT(depot, self_of(commons))
    if (depot->store->commons) depot->store->commons->abandon(depot->store->commons);
}

static int set_draining(struct commons *commons, uint64_t run, bool draining, struct error *error) {
    return main_of(commons)->set_draining(main_of(commons), run, draining, error);
}

static int claim(struct commons *commons, struct partitions wanted, struct partitions *leased,
                 struct error *error) {
    return main_of(commons)->claim(main_of(commons), wanted, leased, error);
}

static int bury(struct commons *commons, uint64_t run, struct error *error) {
    return main_of(commons)->bury(main_of(commons), run, error);
}

static void await(struct commons *commons, int timeout_ms) {
    main_of(commons)->await(main_of(commons), timeout_ms);
}

static void nudge(struct commons *commons) { main_of(commons)->nudge(main_of(commons)); }

static int take(struct commons *commons, struct partitions partitions, const struct receipt *known,
                size_t known_count, size_t most_bytes, parcel_visitor visit, void *context, uint64_t *stamp,
                struct error *error) {
    return main_of(commons)->take(main_of(commons), partitions, known, known_count, most_bytes, visit,
                                  context, stamp, error);
}

void named_offer_commons(struct commons *commons) {
    *commons = (struct commons){.join = join,
                                .beat = beat,
                                .members = members,
                                .set_draining = set_draining,
                                .claim = claim,
                                .flush = flush,
                                .release = release,
                                .bury = bury,
                                .await = await,
                                .nudge = nudge,
                                .take = take,
                                .abandon = abandon};
}
