/* The log of commits, and its image in memory. fold.h moves it into the tables. */
#ifndef STEMMA_STORE_SQLITE_LOG_H
#define STEMMA_STORE_SQLITE_LOG_H

#include "store/overlay.h"
#include "store/sqlite/database.h"

/* What has been logged since the last fold began. */
struct backlog {
    size_t keys, bytes, pieces;
    int64_t since_ms;
};

struct log {
    struct database *database;
    struct overlay overlay;
    struct backlog backlog;
    int64_t tidied;      /* The last piece as of the last tidying. */
    struct buffer piece; /* Gathers the parts of a commit. */
};

void log_init(struct log *log, struct database *database);
void log_free(struct log *log);

/* Fills a new log's overlay from the database, and appends the last transit unless `transit` is NULL. */
void log_replay(struct log *log, struct buffer *transit);
/* A transaction of its own. */
void log_append(struct log *log, const struct commit *commit);
/* In the open transaction, drops what is no longer needed once the tables hold all up to this id. */
void log_trim(struct log *log, int64_t folded);

#endif
