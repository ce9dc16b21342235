/* A connection to a user's database. Its calls block, so it belongs to one thread of the pool. */
#ifndef STEMMA_EFFECTS_SQL_DRIVER_H
#define STEMMA_EFFECTS_SQL_DRIVER_H

#include <stdatomic.h>

#include "base/tree.h"

#define MARKERS "stemma_markers"
#define WRONG_PARAMETERS "the SQL takes %zu parameters, and was given %zu"

enum trouble_kind {
    TROUBLE_NONE,
    TROUBLE_ERROR,
    TROUBLE_CONFLICT, /* Another attempt may pass. */
    TROUBLE_LOST,     /* So is the connection, and what was asked may or may not have been done. */
    TROUBLE_DOWN,     /* Nothing was done. */
};

struct trouble {
    enum trouble_kind kind;
    char sqlstate[6]; /* Empty if the error is ours, and so has a code. */
    struct error error;
};

struct statement {
    const char *text;
    const msgpack_object *parameters;
    size_t parameter_count;
    struct buffer *rows; /* If set, gets them as a list of maps. */
    size_t most_bytes;   /* Of those. */
    int64_t changed;
};

struct connection {
    const struct driver *driver;
    const atomic_bool *interrupted; /* Once this is set, a call soon ends in trouble. */
    bool broken;                    /* It must be closed. */
    bool altered;      /* A script has changed its settings, so no other transaction may use it. */
    char markers[160]; /* That table's name with its schema, which no search path changes. */
};

/* Those that give a flag give whether all went well. */
struct driver {
    /* Also makes the table of markers. NULL after trouble. */
    struct connection *(*open)(const char *url, const atomic_bool *interrupted, struct trouble *);
    void (*close)(struct connection *);
    bool (*run)(struct connection *, struct statement *, struct trouble *);
    /* For a statement of our own that has no parameters and no rows. */
    bool (*command)(struct connection *, const char *text, struct trouble *);
    const char *begin[4]; /* By enum isolation. */
};

extern const struct driver driver_postgresql, driver_sqlite;

const struct driver *driver_for(const char *url);
/* Its error does not repeat the URL. */
int driver_check_url(struct bytes url, struct error *error);
/* Refuses a user's statement that would end the transaction behind our back. */
bool driver_check_text(struct bytes text, struct trouble *trouble);

/* Both give false. The first is for a database's error, the second for ours. */
__attribute__((format(printf, 4, 5))) bool trouble_set(struct trouble *trouble, enum trouble_kind kind,
                                                       const char *sqlstate, const char *format, ...);
bool trouble_own(struct trouble *trouble, enum error_code code, const char *message);
/* False past the statement's limit on rows. */
bool trouble_check_rows(const struct statement *statement, struct trouble *trouble);

#endif
