/* The store remembers the name of each database. So a start that leaves one out by mistake delays the
 * transactions that use it, and does not fail their instances. */
#ifndef STEMMA_API_DATABASES_H
#define STEMMA_API_DATABASES_H

#include "effects/config.h"
#include "store/store.h"

/* Notes the config's databases in the store, and adds all that are noted there as CONFIG_KNOWN_DATABASE. */
int databases_remember(struct store *store, struct effects_config *config, struct error *error);

#endif
