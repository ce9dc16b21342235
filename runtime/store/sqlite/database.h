/* One SQLite connection: statements, transactions, and the head row that every transaction rewrites.
 * The first failure sticks. From then on no statement runs or yields a row, and nothing commits, so
 * callers go straight on and look at `failure` once, at the end.
 * Threads: the one whose turn it is. */
#ifndef STEMMA_STORE_SQLITE_DATABASE_H
#define STEMMA_STORE_SQLITE_DATABASE_H

#include <glib.h>
#include <sqlite3.h>

#include "base/calendar.h"
#include "store/sqlite/folder.h"
#include "store/sqlite/turn.h"

/* Blobs are cut to this size: SQLite copies each one whole, and refuses those past a gigabyte. */
enum { DATABASE_PIECE_BYTES = 256 << 10 };

/* Stalled, or with faults. A query must repeat these words to use the index of such rows. */
#define DATABASE_TROUBLED "(status = 2 OR faults > 0)"

/* Says what must be in the other tables, so that a loss shows. docs/store-format.md has the details. */
struct head {
    int64_t writes;
    int64_t number, time_ms;     /* Of the last commit. */
    int64_t log_first, log_last; /* The log holds exactly these ids. */
    int64_t log_folded;          /* The tables hold all changes up to this id. */
    int64_t log_transit;         /* The last commit's transit begins at this id. */
    int64_t versions;            /* A checksum of all versions. */
};

struct database {
    char *name; /* For messages. */
    struct folder folder;
    sqlite3 *connection;
    GHashTable *statements;
    struct head head;
    struct error failure;
    struct turn turn;
};

/* NULL is a database in memory. Close it also if it has failed. */
void database_open(struct database *database, const char *folder);
void database_close(struct database *database);

static inline bool database_ok(const struct database *database) { return !database->failure.code; }
__attribute__((format(printf, 2, 3))) void database_damaged(struct database *database, const char *format,
                                                            ...);

struct parameter {
    int type;
    int64_t number;
    struct bytes bytes; /* Not copied: they must last until the statement's last step. */
};
#define AS_NUMBER(value) ((struct parameter){.type = SQLITE_INTEGER, .number = (int64_t)(value)})
#define AS_BLOB(value) ((struct parameter){.type = SQLITE_BLOB, .bytes = (value)})
#define AS_TIME(ms)                                                                                          \
    ((struct parameter){.type = (ms) == NEVER_MS ? SQLITE_NULL : SQLITE_INTEGER, .number = (ms)})

/* Readies a statement. `sql` is a literal: statements are cached by its address. */
sqlite3_stmt *database_query(struct database *database, const char *sql, const struct parameter *parameters);
/* True at each row. */
bool database_step(struct database *database, sqlite3_stmt *statement);
/* Both take the SQL and then its parameters. The second gives the number of rows changed. */
#define DATABASE_QUERY(database, sql, ...)                                                                   \
    database_query(database, sql, (struct parameter[]){__VA_ARGS__, {0}})
#define DATABASE_RUN(database, ...) database_run(database, DATABASE_QUERY(database, __VA_ARGS__))
int database_run(struct database *database, sqlite3_stmt *statement);
/* Ends the reads that were left before their last row, which would keep the WAL from being reused. */
void database_end_reads(struct database *database);
/* Between transactions: ends all reads, and lets those who wait have their turns. */
void database_give_way(struct database *database);

/* Lasts until the statement's next step. */
struct bytes database_blob(sqlite3_stmt *statement, int column);
int64_t database_time(sqlite3_stmt *statement, int column);

/* Of numbers in order. Bytes enter it as their hash_bytes. */
#define DATABASE_CHECKSUM(...)                                                                               \
    database_checksum((uint64_t[]){__VA_ARGS__}, COUNT_OF(((uint64_t[]){__VA_ARGS__})))
int64_t database_checksum(const uint64_t *numbers, size_t count);

/* Does nothing inside a transaction. */
void database_begin(struct database *database);
/* Stores the head and commits, if a transaction is open. */
void database_commit(struct database *database);

#endif
