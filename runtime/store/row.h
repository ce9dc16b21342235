/* What every store needs to know of rows, beyond store.h. */
#ifndef STEMMA_STORE_ROW_H
#define STEMMA_STORE_ROW_H

#include "store/store.h"

/* Takes one packed row off the front of `input`, which it then points into. False if there is none, whole. */
bool row_unpack(struct bytes *input, struct row *row);

/* A row_visitor that packs each row's columns onto a buffer. */
void row_gather(void *buffer, const struct row *row);

/* Visits a row as reads give it. */
void row_visit_with(struct row row, struct bytes body, row_visitor visit, void *context);
/* The store's `load_many`, or its `load` for each key. */
int row_load_many(struct store *store, const struct row *keys, size_t count, row_visitor visit, void *context,
                  struct error *error);
/* The `load` of a store that has `load_many`. */
int row_load_as_many(struct store *store, struct bytes path, uint32_t scope, row_visitor visit, void *context,
                     struct error *error);

/* Every row at or below `top`, of any kind. */
static inline struct row_filter row_filter_raw(struct bytes top) {
    return (struct row_filter){.top = top, .statuses = UINT32_MAX, .now_ms = INT64_MIN, .raw = true};
}
/* Steps through a raw listing, for those who call the store meanwhile. Start it with its first two fields. */
struct row_pages {
    struct store *store;
    struct row_filter filter;
    struct buffer page;
    struct bytes rest;
};
/* False at the end, or once it has set the error. The row lasts until the next step. */
bool row_pages_next(struct row_pages *pages, struct row *row, struct error *error);
void row_pages_free(struct row_pages *pages);

void wake_cursor_move(struct wake_cursor *cursor, const struct row *row);

uint64_t row_key_hash(const struct row *row);
/* By path and scope; and by wake time first. */
int row_compare_keys(const struct row *a, const struct row *b);
int row_compare_wakes(const struct row *a, const struct row *b);

#endif
