#include "effects/sql/driver.h"

#include <glib.h>
#include <libpq-fe.h>

const struct driver *driver_for(const char *url) {
    if (g_str_has_prefix(url, "sqlite:")) return &driver_sqlite;
    return g_str_has_prefix(url, "postgresql://") || g_str_has_prefix(url, "postgres://") ? &driver_postgresql
                                                                                          : NULL;
}

int driver_check_url(struct bytes url, struct error *error) {
    char *text = bytes_copy(url);
    const struct driver *driver = driver_for(text);
    PQconninfoOption *options = driver == &driver_postgresql ? PQconninfoParse(text, NULL) : NULL;
    bool is_right = options || (driver == &driver_sqlite && strchr(text, ':')[1]);
    PQconninfoFree(options);
    free(text);
    return is_right ? 0
                    : error_set(error, STEMMA_BAD_VALUE,
                                "expected postgresql://USER:PASSWORD@HOST:PORT/DATABASE or sqlite:FILE");
}

bool trouble_set(struct trouble *trouble, enum trouble_kind kind, const char *sqlstate, const char *format,
                 ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text = g_strdup_vprintf(format, arguments), *valid = g_utf8_make_valid(text, -1), *end = valid;
    va_end(arguments);
    for (const char *at = g_strstrip(valid); *at; at++) { /* On one line. */
        if (!g_ascii_isspace(*at)) *end++ = *at;
        if (g_ascii_isspace(*at) && !g_ascii_isspace(at[1])) *end++ = ' ';
    }
    error_set(&trouble->error, STEMMA_FAILED, "%.*s", (int)(end - valid), valid);
    trouble->kind = kind;
    g_strlcpy(trouble->sqlstate, sqlstate, sizeof trouble->sqlstate);
    g_free(valid);
    g_free(text);
    return false;
}

bool trouble_own(struct trouble *trouble, enum error_code code, const char *message) {
    trouble_set(trouble, TROUBLE_ERROR, "", "%s", message);
    trouble->error.code = code;
    return false;
}

bool trouble_check_rows(const struct statement *statement, struct trouble *trouble) {
    return statement->rows->size <= statement->most_bytes ||
           trouble_own(trouble, STEMMA_LIMIT, "the rows are larger than a message may be");
}

/* Comments nest as in PostgreSQL. SQLite's do not, and its driver asks SQLite itself as well. */
static const char *skip_blanks(const char *at) {
    for (unsigned depth = 0; *at; at++) {
        if (g_str_has_prefix(at, "/*")) {
            depth++, at++;
        } else if (depth) {
            if (g_str_has_prefix(at, "*/")) depth--, at++;
        } else if (g_str_has_prefix(at, "--")) {
            at += strcspn(at, "\r\n") - 1;
        } else if (!g_ascii_isspace(*at) && *at != ';') {
            break;
        }
    }
    return at;
}

/* Passes the word, and the blanks after it, if it is next. */
static bool take_word(const char **at, const char *word) {
    size_t size = 0;
    while (g_ascii_isalnum((*at)[size]) || (*at)[size] == '_' || (*at)[size] == '$' || (*at)[size] & 0x80)
        size++;
    if (size != strlen(word) || g_ascii_strncasecmp(*at, word, size) != 0) return false;
    *at = skip_blanks(*at + size);
    return true;
}

static bool goes_back_to_savepoint(const char *at) {
    if (!take_word(&at, "rollback")) return false;
    if (!take_word(&at, "work")) take_word(&at, "transaction");
    return take_word(&at, "to");
}

bool driver_check_text(struct bytes text, struct trouble *trouble) {
    static const char *const words[] = {"abort", "begin", "commit", "end", "prepare", "rollback", "start"};
    if (strlen(text.data) != text.size)
        return trouble_own(trouble, STEMMA_BAD_VALUE, "the SQL has a zero byte");
    const char *first = skip_blanks(text.data);
    if (!*first) return trouble_own(trouble, STEMMA_BAD_VALUE, "the SQL is empty");
    if (goes_back_to_savepoint(first)) return true;
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (take_word(&first, words[i]))
            return trouble_own(trouble, STEMMA_REFUSED,
                               "only transact begins and ends its transaction; raise an error to roll back");
    return true;
}
