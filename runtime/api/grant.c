#include "api/grant.h"

#include "api/answer.h"
#include "api/composite.h"
#include "base/path.h"

const char *const grant_role_names[] = {"read", "message", "admin"};

static bool takes_path(const struct operation *operation) {
    for (size_t i = operation_parameter_count(operation); i--;)
        if (operation->parameters[i].slot == offsetof(struct arguments, path)) return true;
    return false;
}

int grant_check_role(const struct grant *grant, enum role role, struct error *error) {
    if (!grant || grant->role >= role) return 0;
    return error_set(error, STEMMA_REFUSED, "it needs the role %s, and this token has the role %s",
                     grant_role_names[role], grant_role_names[grant->role]);
}

int grant_check_operation(const struct grant *grant, const struct operation *operation, struct error *error) {
    if (grant_check_role(grant, operation->role, error)) return (int)error->code;
    if (!grant_is_narrow(grant) || takes_path(operation) || operation->any_prefix) return 0;
    return error_set(error, STEMMA_REFUSED, "it concerns the whole server, and this token is only for %.*s",
                     BYTES_ARGS(grant->prefix));
}

bool grant_covers(const struct grant *grant, struct bytes path) {
    return !grant_is_narrow(grant) || path_within(path, grant->prefix);
}

int grant_confine(const struct grant *grant, struct arguments *arguments, struct error *error) {
    struct bytes *path = &arguments->path.text;
    if (grant_is_narrow(grant) && path->size == 0) *path = grant->prefix;
    return grant_check_path(grant, *path, error);
}

int grant_check_path(const struct grant *grant, struct bytes path, struct error *error) {
    if (grant_covers(grant, path)) return 0;
    return error_set(error, STEMMA_REFUSED, "this token is only for %.*s and what is below it",
                     BYTES_ARGS(grant->prefix));
}

int grant_whoami(struct node *node, const struct arguments *arguments, struct buffer *out,
                 struct error *error) {
    (void)node, (void)error;
    const struct grant *grant = arguments->caller->grant;
    pack_map(out, 2);
    answer_put_text(out, "role", bytes_of(grant_role_names[grant ? grant->role : ROLE_ADMIN]));
    answer_put_text(out, "path", grant_is_narrow(grant) ? grant->prefix : BYTES("/"));
    return 0;
}
