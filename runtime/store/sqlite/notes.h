/* The node's notes. The functions are those of store.h. */
#ifndef STEMMA_STORE_SQLITE_NOTES_H
#define STEMMA_STORE_SQLITE_NOTES_H

#include "store/sqlite/database.h"
#include "store/store.h"

/* Within a transaction. */
void notes_write(struct database *database, struct bytes kind, struct bytes name, struct bytes value);
void notes_visit(struct database *database, struct bytes kind, note_visitor visit, void *context);
void notes_visit_kinds(struct database *database, note_visitor visit, void *context);

#endif
