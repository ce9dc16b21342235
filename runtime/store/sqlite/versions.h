/* Deployed versions, and their sources: one copy a digest. The functions are those of store.h. */
#ifndef STEMMA_STORE_SQLITE_VERSIONS_H
#define STEMMA_STORE_SQLITE_VERSIONS_H

#include "store/sqlite/database.h"
#include "store/store.h"

void stored_versions_deploy(struct database *database, const struct version_row *versions, size_t count);
void stored_versions_visit(struct database *database, version_visitor visit, void *context);
void stored_versions_source(struct database *database, struct bytes digest, struct buffer *out);

#endif
