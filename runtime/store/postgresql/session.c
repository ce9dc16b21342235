#include "store/postgresql/session.h"

#include <assert.h>
#include <inttypes.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>

enum {
    PATIENCE_MS = 2500,
    MOST_PATIENCE_MS = 160000,
    LAST_PATIENCE_MS = 1000,
    LOOK_MS = 200,
    PAUSE_MS = 100
};
enum { MOST_VALUES = 16, NAME_BYTES = 32, SLOWEST_BYTES_A_MS = 8192 };

/* Plans are made once, often while the tables are empty, so they are kept from scanning any. A node that has
 * frozen or gone must not keep its locks or sessions. */
/* clang-format off */
static const char settings[] =
    "SELECT set_config(name, value, false) FROM (VALUES"
    "  ('search_path', 'stemma'), ('application_name', " PG_NAME_OF("$1") "),"
    "  ('synchronous_commit', replace(current_setting('synchronous_commit'), 'off', 'on')),"
    "  ('default_transaction_isolation', 'read committed'), ('plan_cache_mode', 'force_generic_plan'),"
    "  ('enable_seqscan', 'off'), ('enable_bitmapscan', 'off'), ('enable_sort', 'off'), ('jit', 'off'),"
    "  ('work_mem', '32MB'), ('max_parallel_workers_per_gather', '0'),"
    "  ('statement_timeout', '0'), ('lock_timeout', '2s'), ('idle_in_transaction_session_timeout', '3s'),"
    "  ('tcp_keepalives_idle', '10'), ('tcp_keepalives_interval', '2'), ('tcp_keepalives_count', '5')"
    ") AS setting(name, value)";
/* clang-format on */

void pg_session_init(struct pg_session *session, struct pg_site *site, enum pg_manner manner) {
    *session = (struct pg_session){.site = site,
                                   .manner = manner,
                                   .lock = PTHREAD_MUTEX_INITIALIZER,
                                   .prepared = g_hash_table_new(NULL, NULL),
                                   .patience_ms = PATIENCE_MS};
}

static void disconnect(struct pg_session *session) {
    PQfinish(session->handle);
    session->handle = NULL;
    session->unread = 0;
    g_hash_table_remove_all(session->prepared);
}

void pg_session_free(struct pg_session *session) {
    disconnect(session);
    PQclear(session->result);
    g_hash_table_destroy(session->prepared);
    pthread_mutex_destroy(&session->lock);
}

void pg_fail(struct pg_session *session, enum pg_trouble trouble, const char *format, ...) {
    if (session->trouble) return;
    static const enum error_code codes[] = {[PG_AWAY] = STEMMA_UNAVAILABLE,
                                            [PG_BURIED] = STEMMA_LOST,
                                            [PG_OVERTAKEN] = STEMMA_EXISTS,
                                            [PG_BROKEN] = STEMMA_UNAVAILABLE};
    char cause[768];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    g_strchomp(g_strdelimit(cause, "\n\t", ' ')); /* libpq has a line for each address that it has tried. */
    error_set(&session->failure, codes[trouble], "the store at %s %s", session->site->name, cause);
    session->trouble = trouble;
    session->troubled_us = g_get_monotonic_time();
    disconnect(session);
}

void pg_fail_buried(struct pg_session *session) {
    pg_fail(session, PG_BURIED, "no longer has this node as a member: the others have taken its place");
}

static void lose(struct pg_session *session) {
    pg_fail(session, PG_AWAY, "cannot be reached: %s", PQerrorMessage(session->handle));
}

static void fail_with(struct pg_session *session, const PGresult *result) {
    /* The connection, a deadlock, a lack of room, a lock's timeout, a shutdown, I/O, and a standby. */
    static const char *const passing[] = {"08", "40", "53", "55P03", "57", "58", "25006", "25P03"};
    const char *state = PQresultErrorField(result, PG_DIAG_SQLSTATE);
    bool passes = false;
    for (size_t i = 0; state && i < COUNT_OF(passing); i++) passes |= g_str_has_prefix(state, passing[i]);
    if (!state)
        lose(session);
    else if (strcmp(state, "ST001") == 0)
        pg_fail_buried(session);
    else if (strcmp(state, "ST002") == 0)
        pg_fail(session, PG_OVERTAKEN, "has just had the same change from another node");
    else
        pg_fail(session, passes ? PG_AWAY : PG_BROKEN, "has failed: %s",
                PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY));
}

static bool is_given_up(const struct pg_session *session) {
    return session->site->closing || (session->manner == PG_PATIENT && session->site->abandoned);
}

/* Sends and receives what it can, once the socket is ready for either. */
static void exchange(struct pg_session *session) {
    int unsent = PQflush(session->handle);
    if (unsent >= 0 && !PQisBusy(session->handle)) return; /* A flush may read too. */
    struct pollfd socket = {PQsocket(session->handle), unsent ? POLLIN | POLLOUT : POLLIN, 0};
    int64_t since_us = g_get_monotonic_time();
    while (unsent >= 0 && poll(&socket, 1, LOOK_MS) <= 0) {
        int64_t silent_ms = (g_get_monotonic_time() - since_us) / G_TIME_SPAN_MILLISECOND;
        session->timed_out = silent_ms >= session->patience_ms;
        if (!session->timed_out && !(silent_ms >= LAST_PATIENCE_MS && is_given_up(session))) continue;
        pg_fail(session, PG_AWAY, "does not answer");
        return;
    }
    if (unsent < 0 || !PQconsumeInput(session->handle)) lose(session);
}

static void seal(struct pg_session *session) {
    if (session->trouble) return;
    session->unread++;
    if (!PQpipelineSync(session->handle)) lose(session);
}

/* A transaction counts only once its sync is answered: the commit itself may fail. */
static struct pg_rows read_answers(struct pg_session *session, unsigned left_unread) {
    while (!session->trouble && session->unread > left_unread) {
        if (PQisBusy(session->handle)) {
            exchange(session);
            continue;
        }
        PGresult *result = PQgetResult(session->handle);
        ExecStatusType status = PQresultStatus(result);
        if (status == PGRES_COMMAND_OK || status == PGRES_TUPLES_OK) {
            PQclear(session->result);
            session->result = result;
            continue;
        }
        if (status == PGRES_PIPELINE_SYNC)
            session->unread--;
        else if (result)
            fail_with(session, result);
        else if (PQstatus(session->handle) != CONNECTION_OK)
            lose(session);
        PQclear(result);
    }
    return (struct pg_rows){.result = session->trouble ? NULL : session->result};
}

void pg_queue(struct pg_session *session, const char *sql, const struct pg_value *values) {
    Oid types[MOST_VALUES];
    const char *data[MOST_VALUES];
    int sizes[MOST_VALUES], formats[MOST_VALUES], count = 0;
    size_t total = 0;
    for (; values && values->type; values++, count++) {
        assert(count < MOST_VALUES);
        types[count] = values->type;
        data[count] = values->borrowed ? values->borrowed : values->own;
        sizes[count] = (int)values->size;
        formats[count] = 1;
        total += values->size;
    }
    /* The server would hang up, which looks like trouble that passes. */
    if (total > 1000 << 20) pg_fail(session, PG_BROKEN, "cannot take more than 1,000 MiB in one write");
    if (session->trouble) return;
    session->patience_ms = MIN(session->patience_ms + (int)(total / SLOWEST_BYTES_A_MS), MOST_PATIENCE_MS);
    char name[NAME_BYTES];
    snprintf(name, sizeof name, "%" PRIxPTR, (uintptr_t)sql);
    bool is_new = g_hash_table_add(session->prepared, (gpointer)sql);
    if ((is_new && !PQsendPrepare(session->handle, name, sql, count, types)) ||
        !PQsendQueryPrepared(session->handle, name, count, data, sizes, formats, 1))
        lose(session);
}

struct pg_rows pg_sync(struct pg_session *session) {
    seal(session);
    return read_answers(session, 0);
}

/* In a transaction of its own: one that notifies holds a lock of the whole server until it is on disk. */
struct pg_rows pg_sync_and_wake(struct pg_session *session, struct pg_array *runs,
                                struct partitions partitions) {
#define WAKE "SELECT pg_notify(" PG_NAME_OF("run") ", '') FROM members"
    seal(session);
    if (runs)
        PG_QUEUE(session, WAKE " WHERE run = ANY($1) OR leased & $2 <> " PG_NO_SET, pg_numbers(runs),
                 pg_set(partitions));
    else
        pg_queue(session, WAKE, NULL);
    seal(session);
    return read_answers(session, 1);
}

static void ignore_notice(void *context, const char *message) { (void)context, (void)message; }

static void connect_now(struct pg_session *session) {
    /* The URL comes last, and so overrules the rest. */
    const char *const keywords[] = {"connect_timeout",
                                    "keepalives_idle",
                                    "keepalives_interval",
                                    "keepalives_count",
                                    "tcp_user_timeout",
                                    "dbname",
                                    NULL};
    const char *const values[] = {"3", "2", "1", "3", "5000", session->site->url, NULL};
    session->handle = memory_checked(PQconnectdbParams(keywords, values, true));
    PQsetNoticeProcessor(session->handle, ignore_notice, NULL);
    if (PQstatus(session->handle) != CONNECTION_OK || PQsetnonblocking(session->handle, true) ||
        !PQenterPipelineMode(session->handle))
        lose(session);
}

static void greet(struct pg_session *session) {
    session->run = session->site->run;
    PG_QUEUE(session, settings, pg_number(session->run));
    if (session->manner == PG_LISTENING)
        pg_queue(session, "DO $$ BEGIN EXECUTE 'LISTEN ' || current_setting('application_name'); END $$",
                 NULL);
    pg_sync(session);
}

static bool has_hung_up(const struct pg_session *session) {
    return poll(&(struct pollfd){PQsocket(session->handle), POLLRDHUP, 0}, 1, 0) > 0;
}

void pg_resume(struct pg_session *session) {
    session->trouble = PG_FINE;
    session->timed_out = false;
    if (session->handle && session->manner != PG_PATIENT && has_hung_up(session)) disconnect(session);
    bool is_new = !session->handle;
    if (is_new) connect_now(session);
    if (is_new || session->run != session->site->run) greet(session);
}

void pg_enter(struct pg_session *session) {
    int64_t asked_us = g_get_monotonic_time();
    pthread_mutex_lock(&session->lock);
    /* Or those who queue here would each wait out a deadline of their own. */
    if (session->trouble != PG_AWAY || session->troubled_us <= asked_us) pg_resume(session);
}

bool pg_again(struct pg_session *session) {
    if (session->trouble != PG_AWAY || is_given_up(session)) return false;
    /* What is only slow must get through in the end. */
    int patience_ms = MIN(session->patience_ms * (session->timed_out ? 2 : 1), MOST_PATIENCE_MS);
    g_usleep(PAUSE_MS * G_TIME_SPAN_MILLISECOND);
    session->patience_ms = PATIENCE_MS;
    pg_resume(session);
    session->patience_ms = session->trouble ? PATIENCE_MS : patience_ms;
    return true;
}

int pg_leave(struct pg_session *session, struct error *error) {
    int rc = session->trouble ? (int)session->failure.code : 0;
    if (rc) *error = session->failure;
    PQclear(session->result);
    session->result = NULL;
    session->patience_ms = PATIENCE_MS;
    pthread_mutex_unlock(&session->lock);
    return rc;
}

bool pg_hear(struct pg_session *session) {
    if (!session->handle) return false;
    bool heard = !PQconsumeInput(session->handle);
    if (heard) disconnect(session);
    for (PGnotify *notice; (notice = PQnotifies(session->handle)); heard = true) PQfreemem(notice);
    return heard;
}
