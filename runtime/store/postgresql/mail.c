/* Commits, and the parcels that they send and sign for. */
#include <poll.h>
#include <sys/eventfd.h>

#include "store/postgresql/parts.h"

enum { RUNS, AHEADS, SETS, BODIES, RECEIPT_IDS, RECEIPT_SETS, ARRAYS };

static int receipt_order(const void *a, const void *b) {
    int64_t first = ((const struct receipt *)a)->id, second = ((const struct receipt *)b)->id;
    return (first > second) - (first < second);
}

/* By id and each once, so that width_bucket finds one's place by a binary search. */
static void gather_receipts(const struct receipt *receipts, size_t count, struct pg_array *ids,
                            struct pg_array *sets) {
    if (count == 0) return;
    struct receipt *sorted = g_memdup2(receipts, count * sizeof *sorted);
    qsort(sorted, count, sizeof *sorted, receipt_order);
    for (size_t i = 0; i < count; i++) {
        if (i + 1 < count && sorted[i + 1].id == sorted[i].id) {
            sorted[i + 1].partitions = partitions_either(sorted[i + 1].partitions, sorted[i].partitions);
            continue;
        }
        pg_add_number(ids, (uint64_t)sorted[i].id);
        pg_add_set(sets, sorted[i].partitions);
    }
    g_free(sorted);
}

/* Gives the partitions that the parcels are for. */
static struct partitions gather_mail(const struct mail *mail, struct pg_array *arrays) {
    struct partitions all = NO_PARTITIONS;
    for (size_t i = 0; i < mail->parcel_count; i++) {
        const struct parcel *parcel = &mail->parcels[i];
        if (!parcel->run && partitions_count(parcel->partitions) == 0) continue;
        pg_add_number(&arrays[RUNS], parcel->run);
        pg_add_number(&arrays[AHEADS], parcel->ahead);
        pg_add_set(&arrays[SETS], parcel->partitions);
        pg_add_bytes(&arrays[BODIES], parcel->body);
        if (!parcel->run) all = partitions_either(all, parcel->partitions);
    }
    gather_receipts(mail->receipts, mail->receipt_count, &arrays[RECEIPT_IDS], &arrays[RECEIPT_SETS]);
    return all;
}

/* All else hangs on the update of `cuts`, which waits for a burial, or for an earlier try that is still on
 * its way, and then finds the row changed. */
/* clang-format off */
#define COMMIT_ROWS \
    "WITH cut AS (" \
    "  UPDATE cuts SET number = $3, transit = $4 WHERE run = $1 AND number = $2 AND NOT fenced RETURNING 1)," \
    " logged AS (INSERT INTO log SELECT $1, $3, $5 FROM cut WHERE length($5) > 0)"
#define SIGNED_FOR PG_SET_AT("$11", "width_bucket(id, $10)")
static const char commit_rows[] = COMMIT_ROWS " TABLE cut";
static const char commit_mail[] = COMMIT_ROWS ","
    " sent AS ("
    "  INSERT INTO parcels (run, ahead, partitions, body)"
    "  SELECT run, ahead <> 0, " PG_SET_AT("$8", "n") ", body"
    "  FROM unnest($6, $7, $9) WITH ORDINALITY AS p(run, ahead, body, n)"
    "  WHERE EXISTS (TABLE cut) ORDER BY n),"
    " signed AS ("
    "  SELECT id, run <> 0 OR partitions & ~" SIGNED_FOR " = " PG_NO_SET " AS done"
    "  FROM parcels WHERE id = ANY($10) AND EXISTS (TABLE cut) ORDER BY id FOR UPDATE),"
    " finished AS (DELETE FROM parcels WHERE id = ANY(ARRAY(SELECT id FROM signed WHERE done))),"
    " lessened AS ("
    "  UPDATE parcels SET partitions = partitions & ~" SIGNED_FOR
    "  WHERE id = ANY(ARRAY(SELECT id FROM signed WHERE NOT done)))"
    " TABLE cut";
/* clang-format on */

/* That this is a member still, and that the database has its commits up to this one. */
static void confirm(struct pg_session *session, uint64_t number) {
    struct pg_rows rows =
        PG_ASK(session, "SELECT number FROM cuts WHERE run = $1 AND NOT fenced", pg_number(session->run));
    if (!pg_next(&rows))
        pg_fail_buried(session);
    else if ((uint64_t)pg_take_number(&rows) != number)
        pg_fail(session, PG_BROKEN,
                "has lost commits that it had confirmed, as after a restore or a failover to a standby that "
                "lagged");
}

static void write_commit(struct pg_store *self, struct pg_session *session, const struct commit *commit,
                         struct bytes changes, struct pg_array *mail, struct partitions woken) {
    struct pg_value values[12] = {pg_number(session->run), pg_number(self->number), pg_number(commit->number),
                                  pg_bytes(commit->transit), pg_bytes(changes)};
    bool has_mail = mail[RUNS].count || mail[RECEIPT_IDS].count;
    if (has_mail) {
        struct pg_value more[] = {pg_numbers(&mail[RUNS]),        pg_numbers(&mail[AHEADS]),
                                  pg_sets(&mail[SETS]),           pg_byteas(&mail[BODIES]),
                                  pg_numbers(&mail[RECEIPT_IDS]), pg_sets(&mail[RECEIPT_SETS])};
        memcpy(&values[5], more, sizeof more);
    }
    pg_queue(session, has_mail ? commit_mail : commit_rows, values);
    struct pg_rows rows = mail[RUNS].count ? pg_sync_and_wake(session, &mail[RUNS], woken) : pg_sync(session);
    if (!pg_next(&rows)) confirm(session, commit->number);
}

static int commit(struct store *store, const struct commit *commit, struct error *error) {
    struct pg_store *self = pg_of(store);
    if (pg_upkeep_admit(self, error)) return (int)error->code;
    struct buffer changes = {0};
    struct pg_array mail[ARRAYS] = {0};
    for (size_t i = 0; i < commit->part_count; i++) buffer_add(&changes, commit->parts[i]);
    struct partitions woken = commit->mail ? gather_mail(commit->mail, mail) : NO_PARTITIONS;
    struct pg_session *session = pg_use(self, PG_FOR_STEPS);
    bool writes = changes.size || mail[RUNS].count || mail[RECEIPT_IDS].count ||
                  !bytes_equal(commit->transit, buffer_bytes(&self->transit));
    do
        if (writes)
            write_commit(self, session, commit, buffer_bytes(&changes), mail, woken);
        else
            confirm(session, self->number);
    while (pg_again(session));
    if (writes && !session->trouble) {
        self->number = commit->number;
        buffer_recycle(&self->transit);
        buffer_add(&self->transit, commit->transit);
        pg_upkeep_note(self, commit);
    }
    buffer_free(&changes);
    pg_arrays_free(mail, ARRAYS);
    return pg_leave(session, error);
}

static void await(struct commons *commons, int timeout_ms) {
    struct pg_store *self = pg_of_commons(commons);
    struct pg_session *session = &self->sessions[PG_FOR_MAIL];
    pthread_mutex_lock(&session->lock);
    self->woken |=
        pg_hear(session) || self->taken_as != self->site.run; /* It listens from the first `take`. */
    struct pollfd sources[] = {{self->nudges, POLLIN, 0}, {PQsocket(session->handle), POLLIN, 0}};
    bool woken = self->woken;
    pthread_mutex_unlock(&session->lock);
    eventfd_t count;
    if (poll(sources, COUNT_OF(sources), woken ? 0 : timeout_ms) > 0 && sources[0].revents)
        eventfd_read(self->nudges, &count);
}

static void nudge(struct commons *commons) { eventfd_write(pg_of_commons(commons)->nudges, 1); }

/* There is always a row, for the stamp. */
/* clang-format off */
static const char take_parcels[] =
    "SELECT stamp, coalesce(id, 0), run, ahead, wanted, body FROM head LEFT JOIN ("
    "  SELECT *, sum(length(body)) OVER (ORDER BY NOT ahead, id) - length(body) AS before FROM ("
    "    SELECT id, run, ahead, body, known,"
    "      CASE WHEN run <> 0 THEN partitions"
    "           WHEN known THEN partitions & $2 & ~" PG_SET_AT("$4", "width_bucket(id, $3)")
    "           ELSE partitions & $2 END AS wanted"
    "    FROM (SELECT *, coalesce($3[width_bucket(id, $3)] = id, false) AS known"
    "          FROM parcels WHERE id > 0 AND run IN (0, $1)) a) b"
    "  WHERE CASE WHEN run = 0 THEN wanted <> " PG_NO_SET " ELSE NOT known END) c"
    " ON before <= $5 ORDER BY NOT ahead, id";
/* clang-format on */

static int take(struct commons *commons, struct partitions partitions, const struct receipt *known,
                size_t known_count, size_t most_bytes, parcel_visitor visit, void *context, uint64_t *stamp,
                struct error *error) {
    struct pg_store *self = pg_of_commons(commons);
    struct pg_array receipts[2] = {0};
    gather_receipts(known, known_count, &receipts[0], &receipts[1]);
    struct pg_session *session = pg_use(self, PG_FOR_MAIL);
    pg_hear(session);
    if (!session->handle && !session->trouble) pg_resume(session);
    self->woken = false;
    self->taken_as = session->run;
    struct pg_rows rows =
        PG_ASK(session, take_parcels, pg_number(session->run), pg_set(partitions), pg_numbers(&receipts[0]),
               pg_sets(&receipts[1]), pg_number(MIN(most_bytes, INT64_MAX)));
    while (pg_next(&rows)) {
        *stamp = (uint64_t)pg_take_number(&rows);
        struct parcel parcel = {.id = pg_take_number(&rows)};
        parcel.run = (uint64_t)pg_take_number(&rows);
        parcel.ahead = pg_take_number(&rows);
        parcel.partitions = pg_take_set(&rows);
        parcel.body = pg_take_bytes(&rows);
        if (parcel.id) visit(context, &parcel);
    }
    pg_arrays_free(receipts, COUNT_OF(receipts));
    return pg_leave(session, error);
}

void pg_offer_mail(struct store *store) {
    store->commit = commit;
    store->commons->await = await;
    store->commons->nudge = nudge;
    store->commons->take = take;
}
