/* store.h and commons.h on PostgreSQL: opening and closing. */
#include <errno.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "store/postgresql/parts.h"

static int recover(struct store *store, uint64_t *number, int64_t *time_ms, struct buffer *transit,
                   struct error *error) {
    (void)store, (void)transit, (void)error;
    *number = 0;
    *time_ms = 0;
    return 0;
}

static int backup(struct store *store, const char *folder, uint64_t *size, struct error *error) {
    (void)folder;
    *size = 0;
    return error_set(
        error, STEMMA_REFUSED,
        "the store at %s is backed up by PostgreSQL's own tools, such as pg_dump --schema=stemma",
        pg_of(store)->site.name);
}

static void close_store(struct store *store) {
    struct pg_store *self = pg_of(store);
    pg_upkeep_stop(self);
    for (size_t i = 0; i < PG_USES; i++) pg_session_free(&self->sessions[i]);
    if (self->nudges >= 0) close(self->nudges);
    pg_site_close(&self->site);
    buffer_free(&self->transit);
    free(self);
}

static int open_tables(struct pg_store *self, struct error *error) {
    struct pg_session *session = pg_use(self, PG_FOR_MEMBERS);
    pg_schema_open(session);
    return pg_leave(session, error);
}

int store_open_postgresql(const char *url, struct store **store, struct error *error) {
    static const enum pg_manner manners[PG_USES] = {
        [PG_FOR_STEPS] = PG_PATIENT, [PG_FOR_UPKEEP] = PG_PATIENT, [PG_FOR_MAIL] = PG_LISTENING};
    struct pg_store *self = memory_zeroed(sizeof *self);
    self->store = (struct store){.commons = &self->commons,
                                 .recover = recover,
                                 .tidy = pg_tidy,
                                 .backup = backup,
                                 .close = close_store};
    pg_offer_catalog(&self->store);
    pg_offer_reads(&self->store);
    pg_offer_mail(&self->store);
    pg_offer_members(&self->commons);
    for (size_t i = 0; i < PG_USES; i++) pg_session_init(&self->sessions[i], &self->site, manners[i]);
    pg_upkeep_start(self);
    self->nudges = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    int rc = self->nudges < 0
                 ? error_set(error, STEMMA_UNAVAILABLE, "cannot open the store: %s", strerror(errno))
                 : pg_site_open(&self->site, url, error);
    if (rc == 0) rc = open_tables(self, error);
    if (rc) close_store(&self->store);
    *store = rc ? NULL : &self->store;
    return rc;
}
