/* What a token lets its holder do and see. Every operation passes through here, so none needs a check of its
 * own. Errors are `refused`. Threads: any. */
#ifndef STEMMA_API_GRANT_H
#define STEMMA_API_GRANT_H

#include "api/operation.h"

struct grant {
    const char *id; /* Of its token. */
    enum role role;
    struct bytes prefix; /* This path and those below it; empty for all. */
};

extern const char *const grant_role_names[ROLE_ADMIN + 1];

/* NULL, as in struct caller, may do everything. */
static inline bool grant_is_narrow(const struct grant *grant) { return grant && grant->prefix.size; }

/* Before the arguments are read. An operation that takes no path concerns the whole node. */
int grant_check_operation(const struct grant *grant, const struct operation *operation, struct error *error);
/* Afterwards. Where the arguments mean everything, they come to mean the prefix. */
int grant_confine(const struct grant *grant, struct arguments *arguments, struct error *error);

/* The two parts of that, for what is no operation. */
int grant_check_role(const struct grant *grant, enum role role, struct error *error);
int grant_check_path(const struct grant *grant, struct bytes path, struct error *error);

/* Whether `path` is within the prefix. */
bool grant_covers(const struct grant *grant, struct bytes path);

#endif
