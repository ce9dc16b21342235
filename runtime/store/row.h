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

uint64_t row_key_hash(const struct row *row);
/* By path and scope; and by wake time first. */
int row_compare_keys(const struct row *a, const struct row *b);
int row_compare_wakes(const struct row *a, const struct row *b);

#endif
