/* PostgreSQL's binary forms of parameters and of the cells of results. */
#ifndef STEMMA_STORE_POSTGRESQL_VALUES_H
#define STEMMA_STORE_POSTGRESQL_VALUES_H

#include <libpq-fe.h>

#include "store/row.h"

enum pg_type {
    PG_BYTEA = 17,
    PG_INT8 = 20,
    PG_TEXT = 25,
    PG_BYTEAS = 1001,
    PG_INT8S = 1016,
    PG_VARBIT = 1562
};
enum { PG_SET_BYTES = STORE_PARTITIONS / 8 };

struct pg_value {
    enum pg_type type;
    size_t size;
    const char *borrowed; /* Or it is in `own`. */
    char own[4 + PG_SET_BYTES];
};

struct pg_value pg_number(uint64_t number);
struct pg_value pg_bytes(struct bytes bytes);
struct pg_value pg_text(const char *text);
/* A bit string, in which partition 0 is the leftmost. */
struct pg_value pg_set(struct partitions set);

/* Gathers one parameter of many elements. Zeroed, it is empty. */
struct pg_array {
    struct buffer data;
    uint32_t count;
};
void pg_add_number(struct pg_array *array, uint64_t number);
void pg_add_bytes(struct pg_array *array, struct bytes bytes);
void pg_add_set(struct pg_array *array, struct partitions set);
/* Each borrows the array. Sets are joined into one bit string, since SQL walks an array of them to find one.
 */
struct pg_value pg_numbers(struct pg_array *array);
struct pg_value pg_byteas(struct pg_array *array);
struct pg_value pg_sets(struct pg_array *array);
void pg_arrays_free(struct pg_array *arrays, size_t count);
#define PG_SET_AT(sets, place) "substring(" sets " FROM (" place ")::int * 256 - 255 FOR 256)"
#define PG_NO_SET "0::bit(256)"

/* Steps through a result's rows, and the cells of each. Start it as {result}, which may be NULL. */
struct pg_rows {
    const PGresult *result;
    int taken, column;
};
bool pg_next(struct pg_rows *rows);
/* Of an integer or boolean. NULL is NEVER_MS. */
int64_t pg_take_number(struct pg_rows *rows);
struct bytes pg_take_bytes(struct pg_rows *rows);
struct partitions pg_take_set(struct pg_rows *rows);
#define PG_COLUMNS "path, scope, part, incarnation, version, status, faults, wake_ms, expire_ms"
struct row pg_take_columns(struct pg_rows *rows);

#endif
