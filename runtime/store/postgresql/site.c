#include "store/postgresql/session.h"

static const char *option(const PQconninfoOption *options, const char *keyword, const char *otherwise) {
    for (; options->keyword; options++)
        if (options->val && strcmp(options->keyword, keyword) == 0) return options->val;
    return otherwise;
}

/* libpq would take a part of such a password for the host or database, and so name it in its errors. */
static bool has_stray_at(const char *url) {
    const char *rest = strstr(url, "://") + strlen("://");
    size_t first = strcspn(rest, "@/");
    if (rest[first] == '@') rest += first + 1;
    return rest[strcspn(rest, "@?")] == '@';
}

int pg_site_open(struct pg_site *site, const char *url, struct error *error) {
    bool is_url = g_str_has_prefix(url, "postgresql://") || g_str_has_prefix(url, "postgres://");
    PQconninfoOption *options = is_url && !has_stray_at(url) ? PQconninfoParse(url, NULL) : NULL;
    if (!options) /* libpq's own message may quote the password. */
        return error_set(
            error, STEMMA_BAD_VALUE,
            "the store's URL is not of the form postgresql://USER:PASSWORD@HOST:PORT/DATABASE?OPTION=VALUE,"
            " with options that libpq knows, and %%XX for any of @ / ? %% in a password");
    const char *port = option(options, "port", "");
    site->url = g_strdup(url);
    site->name = g_strdup_printf("postgresql://%s%s%s/%s", option(options, "host", ""), *port ? ":" : "",
                                 port, option(options, "dbname", ""));
    PQconninfoFree(options);
    return 0;
}

void pg_site_close(struct pg_site *site) {
    g_free(site->url);
    g_free(site->name);
}
