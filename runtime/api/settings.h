/* How a node is set up, by name: the same names in the test kit, on the command line and when embedding.
 * Errors are `bad_value`. */
#ifndef STEMMA_API_SETTINGS_H
#define STEMMA_API_SETTINGS_H

#include <limits.h>

#include "base/limits.h"
#include "base/tree.h"
#include "effects/config.h"

enum { SETTINGS_NAME_BYTES = 128 };

struct settings {
    char data[PATH_MAX];  /* Empty for a store in memory. */
    char store[PATH_MAX]; /* A PostgreSQL URL, which then takes the place of the folder's database. */
    char name[SETTINGS_NAME_BYTES]; /* Among the nodes; empty for that of the machine. */
    unsigned nodes;                 /* In this process, on one store. 0 is one. */
    bool anywhere;                  /* Every child is placed so. */
    unsigned workers;
    bool virtual_time, verify_replay;
    bool has_now;
    int64_t now_ms;
    uint64_t seed;
    struct limits limits;
    struct effects_config effects;
};

#define SETTINGS_DEFAULT ((struct settings){.limits = LIMITS_DEFAULT})

/* The error of this one does not repeat the name. */
int settings_set(struct settings *settings, struct bytes name, const msgpack_object *value,
                 struct error *error);
int settings_set_limit(struct settings *settings, const msgpack_object *name, const msgpack_object *value,
                       struct error *error);
/* Sets all that a packed map names. No bytes, or nil, change nothing. */
int settings_read(struct settings *settings, struct bytes packed, struct error *error);

/* settings_effects.c: the setters of `http`, `secrets`, `databases`, `stores` and `database_connections`. */
int settings_set_http(struct settings *settings, const msgpack_object *value, struct error *error);
int settings_set_secrets(struct settings *settings, const msgpack_object *value, struct error *error);
int settings_set_databases(struct settings *settings, const msgpack_object *value, struct error *error);
int settings_set_stores(struct settings *settings, const msgpack_object *value, struct error *error);
int settings_set_connections(struct settings *settings, const msgpack_object *value, struct error *error);
/* settings_bridges.c */
int settings_set_bridges(struct settings *settings, const msgpack_object *value, struct error *error);

/* Appends a line for each limit, as cells for text_columns. */
void settings_describe_limits(struct buffer *cells);

#endif
