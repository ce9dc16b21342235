/* The store's `commons`. A call that fails may have had its effect, since the way back can fail too. */
#include "database.h"
#include "trace.h"

enum { LOST_WAKING_ODDS = 50 };

struct seat {
    struct member member;
    struct connection *connection;
    struct buffer transit;
    bool fenced;
};

static struct connection *connection_of(struct commons *commons) {
    return CONTAINER_OF(commons, struct connection, commons);
}

static struct database *database_of(struct commons *commons) { return connection_of(commons)->database; }

static struct seat *seat_of(const struct connection *self, uint64_t run) {
    EACH_IN(struct seat, seat, self->database->seats) if (seat->member.run == run) return seat;
    return NULL;
}

int members_check(struct connection *self, struct partitions *leased, struct error *error) {
    const struct seat *seat = seat_of(self, self->run);
    if (setup.shared && (!seat || seat->fenced)) return error_set(error, STEMMA_LOST, "this node is buried");
    if (leased) *leased = seat ? seat->member.leased : ALL_PARTITIONS;
    return 0;
}

void members_keep_transit(struct connection *self, struct bytes transit) {
    struct seat *seat = seat_of(self, self->run);
    if (!seat) return;
    seat->transit.size = 0;
    buffer_add(&seat->transit, transit);
}

static void wake(struct connection *connection) {
    if (sim_one_in(LOST_WAKING_ODDS)) return;
    connection->woken = true;
    sim_wake(connection, true);
}

void members_wake(uint64_t run, struct partitions partitions) {
    EACH_IN(struct seat, seat, main_database.seats) {
        if (seat->member.run == run || partitions_count(partitions_both(seat->member.leased, partitions)))
            wake(seat->connection);
    }
}

void members_announce(struct database *database) {
    database->stamp++;
    EACH_IN(struct seat, seat, database->seats) wake(seat->connection);
}

/* The caller's seat, which lasts until it next waits; or NULL, with an error. */
static struct seat *arrive(struct commons *commons, struct error *error) {
    struct connection *self = connection_of(commons);
    return database_travel(self, error) || members_check(self, NULL, error) ? NULL : seat_of(self, self->run);
}

static int depart(struct commons *commons, struct error *error) {
    return database_travel(connection_of(commons), error);
}

/* After a change that the others must hear of. Its maker may crash before it knows. */
static int announce(struct commons *commons, struct error *error) {
    members_announce(database_of(commons));
    int rc = database_meet_doom(connection_of(commons), true, error);
    return rc ? rc : depart(commons, error);
}

static int64_t database_ms(void) { return (EPOCH_US + sim_now_us() + setup.skew_us) / MS; }

static int compare_seats(const void *left, const void *right) {
    uint64_t a = ((const struct seat *)left)->member.run, b = ((const struct seat *)right)->member.run;
    return (a > b) - (a < b);
}

static int join(struct commons *commons, const struct member *member, struct error *error) {
    struct connection *self = connection_of(commons);
    if (database_travel(self, error)) return (int)error->code;
    if (member->seen_stamp && member->seen_stamp != self->database->stamp)
        return error_set(error, STEMMA_EXISTS, "the members have changed");
    if (seat_of(self, member->run)) sim_fail("two members have the same run");
    struct seat seat = {.member = {.run = self->run = member->run,
                                   .name = bytes_own(member->name),
                                   .terms = bytes_own(member->terms),
                                   .joined_ms = database_ms()},
                        .connection = self};
    struct buffer *seats = &self->database->seats;
    buffer_append(seats, &seat, sizeof seat);
    qsort(seats->data, seats->size / sizeof seat, sizeof seat, compare_seats);
    trace(NO_BYTES, "joins as %.*s", BYTES_ARGS(member->name));
    return announce(commons, error);
}

static int beat(struct commons *commons, int64_t *now_ms, struct error *error) {
    struct seat *seat = arrive(commons, error);
    if (!seat) return (int)error->code;
    seat->member.beats++;
    *now_ms = database_ms();
    return depart(commons, error);
}

static int members(struct commons *commons, member_visitor visit, void *context, uint64_t *as_of,
                   struct error *error) {
    if (database_travel(connection_of(commons), error)) return (int)error->code;
    struct buffer copy = {0};
    EACH_IN(struct seat, seat, database_of(commons)->seats) {
        seat->member.connected = !seat->connection->closed && !seat->connection->host->dead;
        buffer_append(&copy, &seat->member, sizeof seat->member);
    }
    *as_of = database_of(commons)->stamp;
    int rc = depart(commons, error);
    EACH_IN(struct member, member, copy) if (rc == 0) visit(context, member);
    buffer_free(&copy);
    return rc;
}

static int set_draining(struct commons *commons, uint64_t run, bool draining, struct error *error) {
    if (!arrive(commons, error)) return (int)error->code;
    struct seat *seat = seat_of(connection_of(commons), run);
    if (seat) seat->member.draining = draining;
    return announce(commons, error);
}

static int claim(struct commons *commons, struct partitions wanted, struct partitions *leased,
                 struct error *error) {
    struct seat *own = arrive(commons, error);
    if (!own) return (int)error->code;
    EACH_IN(struct seat, seat, database_of(commons)->seats)
    wanted = partitions_without(wanted, seat->member.leased);
    struct partitions all = own->member.leased = partitions_either(own->member.leased, wanted);
    trace(NO_BYTES, "claims %u partitions", partitions_count(wanted));
    int rc = partitions_count(wanted) ? announce(commons, error) : depart(commons, error);
    if (rc == 0) *leased = all;
    return rc;
}

static int flush(struct commons *commons, struct error *error) {
    struct seat *seat = arrive(commons, error);
    if (!seat) return (int)error->code;
    disk_flush(&database_of(commons)->disk, seat->member.run);
    return depart(commons, error);
}

static int release(struct commons *commons, struct partitions partitions, struct error *error) {
    struct seat *seat = arrive(commons, error);
    if (!seat) return (int)error->code;
    disk_flush(&database_of(commons)->disk, seat->member.run);
    seat->member.leased = partitions_without(seat->member.leased, partitions);
    trace(NO_BYTES, "releases %u partitions", partitions_count(partitions));
    return announce(commons, error);
}

static int bury(struct commons *commons, uint64_t run, struct error *error) {
    struct connection *self = connection_of(commons);
    if (database_travel(self, error) || (self->run && members_check(self, NULL, error)))
        return (int)error->code;
    struct seat *seat = seat_of(self, run);
    if (seat) seat->fenced = true;
    if (database_meet_doom(self, false, error) || database_travel(self, error)) return (int)error->code;
    seat = seat_of(self, run);
    if (!seat) return 0;
    struct seat gone = *seat;
    struct buffer *seats = &self->database->seats;
    seats->size -= sizeof gone;
    memmove(seat, seat + 1, (size_t)(seats->data + seats->size - (char *)seat));
    trace(NO_BYTES, "buries %.*s", BYTES_ARGS(gone.member.name));
    disk_flush(&database_of(commons)->disk, run);
    parcels_drop_for(run);
    if (gone.transit.size)
        parcels_post(&(struct parcel){
            .partitions = gone.member.leased, .ahead = true, .body = buffer_bytes(&gone.transit)});
    return announce(commons, error);
}

static void await(struct commons *commons, int timeout_ms) {
    struct connection *self = connection_of(commons);
    if (!self->woken && !self->nudged) sim_wait(self, sim_now_us() + timeout_ms * MS, false);
    self->nudged = false;
}

static void nudge(struct commons *commons) {
    connection_of(commons)->nudged = true;
    sim_wake(connection_of(commons), true);
}

static int take(struct commons *commons, struct partitions partitions, const struct receipt *known,
                size_t known_count, size_t most_bytes, parcel_visitor visit, void *context, uint64_t *as_of,
                struct error *error) {
    struct connection *self = connection_of(commons);
    self->woken = false;
    if (database_travel(self, error)) return (int)error->code;
    struct buffer found = {0};
    parcels_find(self->run, partitions, known, known_count, most_bytes, &found);
    *as_of = database_of(commons)->stamp;
    int rc = depart(commons, error);
    EACH_IN(struct parcel, parcel, found) if (rc == 0) visit(context, parcel);
    buffer_free(&found);
    return rc;
}

static void abandon(struct commons *commons) { connection_of(commons)->abandoned = true; }

void members_attach(struct connection *self) {
    self->commons = (struct commons){.join = join,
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
    if (setup.shared) self->store.commons = &self->commons;
}
