#include <inttypes.h>

#include "store/postgresql/parts.h"
#include "store/scan.h"

_Static_assert(STORE_FORMAT == 1 && STATUS_STALLED == 2, "the SQL spells them out");

enum { MAKING_MS = 30000 };

/* Bodies are not compressed, which costs more than it saves, and stay in their rows if they fit a page. */
static const char schema[] =
    "DO $do$ BEGIN"
    " IF EXISTS (SELECT FROM pg_tables WHERE schemaname = 'stemma' AND tablename = 'head')"
    "  THEN RETURN; END IF;"
    " IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = 'stemma') THEN CREATE SCHEMA stemma; END IF;"
    " CREATE TABLE head (format int PRIMARY KEY, stamp int8 NOT NULL);"
    " INSERT INTO head VALUES (1, 1);"
    " CREATE TABLE members (run int8 PRIMARY KEY, name bytea, terms bytea, joined_ms int8, beats int8,"
    "  draining bool, leased bit(256));"
    " CREATE TABLE cuts (run int8 PRIMARY KEY, fenced bool, number int8, transit bytea)"
    "  WITH (toast_tuple_target = 8160);"
    " CREATE TABLE folds (run int8 PRIMARY KEY, number int8);"
    " CREATE TABLE log (run int8, number int8, changes bytea, PRIMARY KEY (run, number))"
    "  WITH (toast_tuple_target = 8160);"
    " CREATE TABLE parcels (id int8 GENERATED ALWAYS AS IDENTITY PRIMARY KEY, run int8, ahead bool,"
    "  partitions bit(256), body bytea) WITH (toast_tuple_target = 8160);"
    " CREATE FUNCTION stem(bytea) RETURNS bytea LANGUAGE sql IMMUTABLE AS 'SELECT substr($1, 1, 2000)';"
    " CREATE FUNCTION tag(bytea) RETURNS bytea LANGUAGE sql IMMUTABLE"
    "  AS $$ SELECT CASE WHEN length($1) > 2000 THEN sha256($1) ELSE '' END $$;"
    " CREATE TABLE instances (incarnation int8, wake_ms int8, expire_ms int8, size int8, scope int,"
    "  version int8, faults int8, part int2, status int2, path bytea, body bytea)"
    "  WITH (fillfactor = 85, autovacuum_vacuum_scale_factor = 0.05);"
    " CREATE UNIQUE INDEX keyed ON instances (" PG_KEY ");"
    " CREATE INDEX waking ON instances (wake_ms, stem(path)) WHERE wake_ms IS NOT NULL;"
    " CREATE INDEX expiring ON instances (expire_ms) WHERE expire_ms IS NOT NULL;"
    " CREATE INDEX troubled ON instances (stem(path)) WHERE " PG_TROUBLED ";"
    " CREATE INDEX unusual ON instances (status, stem(path)) WHERE " SCAN_UNUSUAL ";"
    " CREATE TABLE chunks (start int8, scope int, path bytea, data bytea);"
    " CREATE INDEX chunked ON chunks (" PG_KEY ");"
    " CREATE TABLE census (version int8, live int8, process bytea);"
    " CREATE TABLE versions (process bytea, number int8, is_current bool, deployed_ms int8, traits bytea,"
    "  digest bytea, PRIMARY KEY (process, number));"
    " CREATE TABLE sources (digest bytea PRIMARY KEY, source bytea);"
    " CREATE TABLE notes (kind text, name bytea, value bytea, PRIMARY KEY (kind, name));"
    " ALTER TABLE cuts ALTER transit SET STORAGE EXTERNAL;"
    " ALTER TABLE log ALTER changes SET STORAGE EXTERNAL;"
    " ALTER TABLE parcels ALTER body SET STORAGE EXTERNAL;"
    " ALTER TABLE instances ALTER body SET STORAGE EXTERNAL;"
    " ALTER TABLE chunks ALTER data SET STORAGE EXTERNAL;"
    " CREATE FUNCTION insist(holds bool, state text) RETURNS void LANGUAGE plpgsql AS $$ BEGIN"
    "  IF holds IS NOT TRUE THEN RAISE 'another node came first' USING ERRCODE = state; END IF; END $$;"
    " END $do$";

void pg_schema_open(struct pg_session *session) {
    session->patience_ms = MAKING_MS;
    pg_queue(session, "SELECT set_config('lock_timeout', '0', true)", NULL);
    pg_queue(session, "SELECT pg_advisory_xact_lock(x'5374656d6d61'::int8)", NULL); /* "Stemma" */
    pg_queue(session, schema, NULL);
    pg_queue(session, "SELECT format FROM head", NULL);
    struct pg_rows rows = pg_sync(session);
    int64_t format = pg_next(&rows) ? pg_take_number(&rows) : 0;
    if (format > STORE_FORMAT)
        pg_fail(session, PG_BROKEN, "has format %" PRId64 ", from a newer Stemma; this one reads format %d",
                format, STORE_FORMAT);
    else if (format == 0)
        pg_fail(session, PG_BROKEN, "is damaged: its head row is missing");
}
