/* The `token` operation. */
#include "api/answer.h"
#include "api/composite.h"
#include "api/tokens_parts.h"
#include "base/check.h"

enum { MOST_LABEL_BYTES = 200 };

static void describe(struct buffer *out, const struct token *token, size_t more_pairs) {
    pack_map(out, 4 + (size_t)(*token->label != 0) + (*token->maker != 0) + more_pairs);
    answer_put_text(out, "id", bytes_of(token->id));
    answer_put_text(out, "role", bytes_of(grant_role_names[token->grant.role]));
    answer_put_text(out, "path", bytes_of(*token->prefix ? token->prefix : "/"));
    pack_text(out, "created");
    pack_double(out, (double)token->created_ms / 1000);
    if (*token->label) answer_put_text(out, "name", bytes_of(token->label));
    if (*token->maker) answer_put_text(out, "by", bytes_of(token->maker));
}

static int check_creation(const struct arguments *arguments, size_t *role, struct error *error) {
    const struct grant *grant = arguments->caller->grant;
    if (arguments->id.given) return error_set(error, STEMMA_BAD_VALUE, "token: only revoke takes an id");
    if (!arguments->role.given)
        return error_set(error, STEMMA_BAD_VALUE, "token: role is missing; it is read, message or admin");
    /* It would get less than it asked for, and not know. */
    if (grant_is_narrow(grant) && !arguments->path.owned.size)
        return error_set(error, STEMMA_REFUSED, "token: this token is only for %.*s; give a path within that",
                         BYTES_ARGS(grant->prefix));
    if (arguments->name.text.size > MOST_LABEL_BYTES)
        return error_set(error, STEMMA_BAD_VALUE, "token: a name may have at most %d bytes",
                         MOST_LABEL_BYTES);
    return CHECK_CHOICE(&arguments->role.object, "role", grant_role_names, role, error);
}

static int create(struct node *node, const struct arguments *arguments, struct buffer *out,
                  struct error *error) {
    size_t role = ROLE_READ;
    struct token_secret secret;
    if (check_creation(arguments, &role, error) || tokens_make_secret(arguments, &secret, error))
        return (int)error->code;
    const struct grant *maker = arguments->caller->grant;
    struct token token = {.grant.role = (enum role)role,
                          .digest = tokens_digest_of(bytes_of(secret.text)),
                          .maker = (char *)(maker ? maker->id : ""),
                          .created_ms = engine_now_ms(node->engine)};
    bool revoked;
    if (!tokens_look_up(node->tokens, &token.digest, &revoked) &&
        tokens_save(node, &token, arguments->path.text, arguments->name.text, error))
        return (int)error->code;
    describe(out, tokens_look_up(node->tokens, &token.digest, &revoked), 1);
    answer_put_text(out, "token", bytes_of(secret.text));
    return 0;
}

static int list(struct node *node, const struct arguments *arguments, struct buffer *out,
                struct error *error) {
    (void)error;
    GPtrArray *found = tokens_gather(node->tokens, arguments->path.text, false);
    pack_array(out, found->len);
    for (guint i = 0; i < found->len; i++) describe(out, found->pdata[i], 0);
    g_ptr_array_unref(found);
    return 0;
}

static int revoke_one(struct node *node, const struct arguments *arguments, struct buffer *out,
                      struct error *error) {
    if (!arguments->id.given)
        return error_set(error, STEMMA_BAD_VALUE, "token: revoke needs a token or its id");
    struct digest digest = tokens_digest_of(arguments->id.text);
    GPtrArray *found = tokens_gather(node->tokens, arguments->path.text, true);
    const struct token *named = NULL;
    for (guint i = 0; i < found->len; i++) {
        const struct token *token = found->pdata[i];
        if (bytes_equal(arguments->id.text, bytes_of(token->id)) ||
            !strcmp(digest.digits, token->digest.digits))
            named = token;
    }
    g_ptr_array_unref(found);
    if (!named)
        return error_set(error, STEMMA_NOT_FOUND, "there is no such token; `token list` gives their ids");
    describe(out, named, 1);
    pack_text(out, "revoked");
    pack_true(out);
    struct token revoked = {.grant = named->grant,
                            .digest = named->digest,
                            .maker = named->maker,
                            .created_ms = named->created_ms,
                            .of_node = named->of_node,
                            .revoked = REVOKED_WITH_OFFSPRING};
    return tokens_save(node, &revoked, named->grant.prefix, bytes_of(named->label), error);
}

int tokens_manage(struct node *node, const struct arguments *arguments, struct buffer *out,
                  struct error *error) {
    static const struct {
        const char *name;
        composite *run;
    } actions[] = {{"create", create}, {"list", list}, {"revoke", revoke_one}};
    size_t index = 0;
    if (arguments->action.given && CHECK_CHOICE(&arguments->action.object, "action", actions, &index, error))
        return error_prefix(error, "token");
    return actions[index].run(node, arguments, out, error);
}
