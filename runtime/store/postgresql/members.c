/* Members and their leases. Changes take turns by the lock on the head row. */
#include "store/postgresql/parts.h"

#define SESSIONS_OF(run)                                                                                     \
    "pg_stat_activity WHERE datname = current_database() AND application_name = " PG_NAME_OF(run)

/* clang-format off */
static const char add_member[] =
    "WITH joined AS ("
    "  INSERT INTO members VALUES ($1, $2, $3, " PG_NOW_MS ", 0, false, " PG_NO_SET ")"
    "  ON CONFLICT DO NOTHING RETURNING run),"
    " cut AS (INSERT INTO cuts SELECT run, false, 0, '' FROM joined)"
    " INSERT INTO folds SELECT run, 0 FROM joined";

static const char add_beat[] =
    "UPDATE members SET beats = beats + 1 WHERE run = $1 AND " PG_IS_MEMBER("$1")
    " RETURNING " PG_NOW_MS ", set_config('synchronous_commit', 'off', true)";

static const char read_members[] =
    "SELECT stamp, coalesce(m.run, 0), name, terms, joined_ms, beats,"
    "  " PG_IS_MEMBER("m.run") " AND EXISTS (SELECT FROM " SESSIONS_OF("m.run") "), draining, leased"
    " FROM head LEFT JOIN members m ON true ORDER BY m.run < 0, m.run";

static const char add_leases[] =
    "UPDATE members SET leased = leased | ($2 & ~(SELECT bit_or(leased) FROM members))"
    " WHERE run = $1 RETURNING leased";

static const char end_sessions[] =
    "SELECT pg_terminate_backend(pid) FROM " SESSIONS_OF("$1")
    " AND usename = session_user AND ($2 = 0 OR " PG_IS_MEMBER("$2") ")";

static const char remove_member[] =
    "WITH member AS (DELETE FROM members WHERE run = $1 RETURNING leased),"
    " cut AS (DELETE FROM cuts WHERE run = $1 RETURNING transit),"
    " fold AS (DELETE FROM folds WHERE run = $1),"
    " dropped AS (DELETE FROM parcels WHERE run = $1)"
    " INSERT INTO parcels (run, ahead, partitions, body)"
    " SELECT 0, true, leased, transit FROM member, cut WHERE length(transit) > 0 AND leased <> " PG_NO_SET;
/* clang-format on */

/* `actor` must be a member, unless it is 0. */
static void begin_as(struct pg_session *session, uint64_t actor) {
    pg_queue(session, "UPDATE head SET stamp = stamp + 1", NULL);
    if (actor) PG_QUEUE(session, "SELECT " PG_OR_BURIED(PG_IS_MEMBER("$1")), pg_number(actor));
}

void pg_change_begin(struct pg_session *session) { begin_as(session, session->run); }

struct pg_rows pg_change_end(struct pg_session *session) {
    return pg_sync_and_wake(session, NULL, NO_PARTITIONS);
}

static void hold_folds(struct pg_session *session, uint64_t run) {
    PG_QUEUE(session, "SELECT FROM folds WHERE run = $1 FOR UPDATE", pg_number(run));
}

static int join(struct commons *commons, const struct member *member, struct error *error) {
    struct pg_store *self = pg_of_commons(commons);
    self->site.run = member->run; /* First, so that it is never a member without a session. */
    struct pg_session *session = pg_use(self, PG_FOR_MEMBERS);
    begin_as(session, 0);
    PG_QUEUE(session, "SELECT " PG_OR_OVERTAKEN("$1 IN (0, stamp - 1)") " FROM head",
             pg_number(member->seen_stamp));
    PG_QUEUE(session, add_member, pg_number(member->run), pg_bytes(member->name), pg_bytes(member->terms));
    pg_change_end(session);
    return pg_leave(session, error);
}

/* It does not wait for the disk, where it would queue behind folds: a beat lost in a crash does no harm. */
static int beat(struct commons *commons, int64_t *now_ms, struct error *error) {
    struct pg_session *session = pg_use(pg_of_commons(commons), PG_FOR_BEATS);
    struct pg_rows rows = PG_ASK(session, add_beat, pg_number(session->run));
    if (pg_next(&rows))
        *now_ms = pg_take_number(&rows);
    else
        pg_fail_buried(session);
    return pg_leave(session, error);
}

static int members(struct commons *commons, member_visitor visit, void *context, uint64_t *stamp,
                   struct error *error) {
    struct pg_session *session = pg_use(pg_of_commons(commons), PG_FOR_MEMBERS);
    pg_queue(session, read_members, NULL);
    for (struct pg_rows rows = pg_sync(session); pg_next(&rows);) {
        *stamp = (uint64_t)pg_take_number(&rows);
        struct member member = {.run = (uint64_t)pg_take_number(&rows)};
        member.name = pg_take_bytes(&rows);
        member.terms = pg_take_bytes(&rows);
        member.joined_ms = pg_take_number(&rows);
        member.beats = (uint64_t)pg_take_number(&rows);
        member.connected = pg_take_number(&rows);
        member.draining = pg_take_number(&rows);
        member.leased = pg_take_set(&rows);
        if (member.run) visit(context, &member);
    }
    return pg_leave(session, error);
}

static int set_draining(struct commons *commons, uint64_t run, bool draining, struct error *error) {
    struct pg_session *session = pg_use(pg_of_commons(commons), PG_FOR_MEMBERS);
    pg_change_begin(session);
    PG_QUEUE(session, "UPDATE members SET draining = $2 <> 0 WHERE run = $1", pg_number(run),
             pg_number(draining));
    pg_change_end(session);
    return pg_leave(session, error);
}

static int claim(struct commons *commons, struct partitions wanted, struct partitions *leased,
                 struct error *error) {
    struct pg_session *session = pg_use(pg_of_commons(commons), PG_FOR_MEMBERS);
    pg_change_begin(session);
    PG_QUEUE(session, add_leases, pg_number(session->run), pg_set(wanted));
    struct pg_rows rows = pg_change_end(session);
    if (pg_next(&rows))
        *leased = pg_take_set(&rows);
    else
        pg_fail_buried(session);
    return pg_leave(session, error);
}

static int release(struct commons *commons, struct partitions partitions, struct error *error) {
    if (pg_flush(commons, error)) return (int)error->code;
    struct pg_session *session = pg_use(pg_of_commons(commons), PG_FOR_MEMBERS);
    hold_folds(session, session->run);
    pg_change_begin(session);
    PG_QUEUE(session, "UPDATE members SET leased = leased & ~$2 WHERE run = $1", pg_number(session->run),
             pg_set(partitions));
    pg_change_end(session);
    return pg_leave(session, error);
}

/* Its sessions go first, with any lock that they hold. */
static void fence(struct pg_session *session, uint64_t run, uint64_t actor) {
    if (run != session->run) PG_QUEUE(session, end_sessions, pg_number(run), pg_number(actor));
    begin_as(session, actor);
    PG_QUEUE(session, "UPDATE cuts SET fenced = true WHERE run = $1", pg_number(run));
    pg_sync(session);
}

static void strike_off(struct pg_session *session, uint64_t run, uint64_t actor) {
    hold_folds(session, run);
    begin_as(session, actor);
    PG_QUEUE(session, remove_member, pg_number(run));
    pg_change_end(session);
}

static int bury(struct commons *commons, uint64_t run, struct error *error) {
    struct pg_session *session = pg_use(pg_of_commons(commons), PG_FOR_MEMBERS);
    uint64_t actor = run == session->run ? 0 : session->run;
    struct pg_rows rows = PG_ASK(session, "SELECT FROM members WHERE run = $1", pg_number(run));
    if (pg_next(&rows)) {
        fence(session, run, actor);
        pg_fold_remains(session, run);
        strike_off(session, run, actor);
    }
    return pg_leave(session, error);
}

static void abandon(struct commons *commons) { pg_of_commons(commons)->site.abandoned = true; }

void pg_offer_members(struct commons *commons) {
    commons->join = join;
    commons->beat = beat;
    commons->members = members;
    commons->set_draining = set_draining;
    commons->claim = claim;
    commons->flush = pg_flush;
    commons->release = release;
    commons->bury = bury;
    commons->abandon = abandon;
}
