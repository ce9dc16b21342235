/* Turns scripts into processes: `require`, stemma.process, the checks of a deploy, and freezing. */
#ifndef STEMMA_BEHAVIOUR_LOADER_H
#define STEMMA_BEHAVIOUR_LOADER_H

#include "behaviour/machine.h"

/* The `examine` of struct behaviour. It opens a machine of its own. */
int loader_examine(const struct files *files, const struct limits *limits, definition_visitor visit,
                   void *context, struct error *error);

/* Runs a definition's source in a new frozen environment. It never raises. On success it has pushed, on
 * machine->L, a plain table that no script can reach:
 *   {init = f?, run = f?, on = {NAME = f}, query = {NAME = f}, when = {HOOK = f}, methods = {NAME = value}}
 * whose four tables are plain too. Dropping it frees the version. */
int loader_load(struct machine *machine, struct bytes process, struct bytes source, struct error *error);

#endif
