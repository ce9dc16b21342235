/* Versions, their sources, and notes. */
#include "store/postgresql/parts.h"

static void queue_note(struct pg_session *session, const char *kind, struct bytes name, struct bytes value) {
    PG_QUEUE(session, "DELETE FROM notes WHERE kind = $1 AND name = $2", pg_text(kind), pg_bytes(name));
    if (value.size)
        PG_QUEUE(session, "INSERT INTO notes VALUES ($1, $2, $3)", pg_text(kind), pg_bytes(name),
                 pg_bytes(value));
}

static void queue_version(struct pg_session *session, const struct version_row *version) {
    PG_QUEUE(session,
             "WITH added AS ("
             "  INSERT INTO versions VALUES ($1, $2, false, $3, $4, $5) ON CONFLICT DO NOTHING RETURNING 1),"
             " kept AS (INSERT INTO sources SELECT $5, $6 FROM added ON CONFLICT DO NOTHING)"
             " SELECT " PG_OR_OVERTAKEN("digest = $5") " FROM versions WHERE process = $1 AND number = $2",
             pg_bytes(version->process), pg_number(version->number),
             pg_number((uint64_t)version->deployed_ms), pg_bytes(version->traits), pg_bytes(version->digest),
             pg_bytes(version->source));
    PG_QUEUE(
        session,
        "UPDATE versions SET is_current = (number = $2) WHERE process = $1 AND is_current <> (number = $2)",
        pg_bytes(version->process), pg_number(version->number));
    if (version->rollback.size) queue_note(session, STORE_ROLLBACK_NOTE, version->process, version->rollback);
}

static int deploy(struct store *store, const struct version_row *versions, size_t count,
                  struct error *error) {
    struct pg_session *session = pg_use(pg_of(store), PG_FOR_CLIENTS);
    pg_change_begin(session);
    for (size_t i = 0; i < count; i++) queue_version(session, &versions[i]);
    pg_change_end(session);
    return pg_leave(session, error);
}

static int versions(struct store *store, version_visitor visit, void *context, struct error *error) {
    struct pg_session *session = pg_use(pg_of(store), PG_FOR_MEMBERS);
    pg_queue(session,
             "SELECT process, number, is_current, deployed_ms, traits, digest FROM versions ORDER BY 1, 2",
             NULL);
    for (struct pg_rows rows = pg_sync(session); pg_next(&rows);) {
        struct version_row version = {.process = pg_take_bytes(&rows), .source = NO_BYTES};
        version.number = (uint32_t)pg_take_number(&rows);
        version.current = pg_take_number(&rows);
        version.deployed_ms = pg_take_number(&rows);
        version.traits = pg_take_bytes(&rows);
        version.digest = pg_take_bytes(&rows);
        visit(context, &version);
    }
    return pg_leave(session, error);
}

static int source(struct store *store, struct bytes digest, struct buffer *out, struct error *error) {
    struct pg_session *session = pg_use(pg_of(store), PG_FOR_STEPS);
    struct pg_rows rows;
    do rows = PG_ASK(session, "SELECT source FROM sources WHERE digest = $1", pg_bytes(digest));
    while (pg_again(session));
    if (pg_next(&rows))
        buffer_add(out, pg_take_bytes(&rows));
    else
        pg_fail(session, PG_BROKEN, "is damaged: the source of a version is missing");
    return pg_leave(session, error);
}

static int set_note(struct store *store, const char *kind, struct bytes name, struct bytes value,
                    struct error *error) {
    struct pg_session *session = pg_use(pg_of(store), PG_FOR_CLIENTS);
    pg_change_begin(session);
    queue_note(session, kind, name, value);
    pg_change_end(session);
    return pg_leave(session, error);
}

static int notes(struct store *store, const char *kind, note_visitor visit, void *context,
                 struct error *error) {
    struct pg_session *session = pg_use(pg_of(store), PG_FOR_MEMBERS);
    if (kind)
        PG_QUEUE(session, "SELECT name, value FROM notes WHERE kind = $1 ORDER BY name", pg_text(kind));
    else
        pg_queue(session, "SELECT DISTINCT kind, '' FROM notes ORDER BY kind", NULL);
    for (struct pg_rows rows = pg_sync(session); pg_next(&rows);) {
        struct bytes name = pg_take_bytes(&rows);
        visit(context, name, pg_take_bytes(&rows));
    }
    return pg_leave(session, error);
}

void pg_offer_catalog(struct store *store) {
    store->deploy = deploy;
    store->versions = versions;
    store->source = source;
    store->set_note = set_note;
    store->notes = notes;
}
