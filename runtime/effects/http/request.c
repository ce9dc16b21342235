/* An exchange's request: from the errand, and from each redirect. */
#include "base/json.h"
#include "base/pack.h"
#include "effects/http/exchange.h"

enum { MOST_REDIRECTS = 10 };

static void clear_header(void *header) {
    g_free(((struct header *)header)->name);
    g_free(((struct header *)header)->value);
}

static GArray *new_headers(void) {
    GArray *headers = g_array_new(false, false, sizeof(struct header));
    g_array_set_clear_func(headers, clear_header);
    return headers;
}

struct header *exchange_find(const GArray *headers, const char *name) {
    for (guint i = 0; i < headers->len; i++) {
        struct header *header = &g_array_index(headers, struct header, i);
        if (g_ascii_strcasecmp(header->name, name) == 0) return header;
    }
    return NULL;
}

static void add_escaped(struct buffer *out, struct bytes text) {
    char *escaped = g_uri_escape_bytes((const guint8 *)text.data, text.size, NULL);
    buffer_add(out, bytes_of(escaped));
    g_free(escaped);
}

static bool add_quoted(struct buffer *out, struct bytes text) {
    struct buffer packed = {0};
    struct error unused;
    pack_string(&packed, text);
    int rc = json_from_packed(buffer_bytes(&packed), JSON_EXACT, out, &unused);
    buffer_free(&packed);
    return rc == 0;
}

/* As it stands between the quotes of a JSON string. */
static char *quote_inside(const char *text) {
    struct buffer quoted = {0};
    char *inside =
        add_quoted(&quoted, bytes_of(text)) ? g_strndup(quoted.data + 1, quoted.size - 2) : g_strdup(text);
    buffer_free(&quoted);
    return inside;
}

static void note_secret(struct exchange *exchange, struct bytes name, const char *value) {
    char *quoted = quote_inside(value), *forms[] = {g_strdup(value), quoted, quote_inside(quoted)};
    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        if (i && strcmp(forms[i], value) == 0) {
            g_free(forms[i]);
            continue;
        }
        g_ptr_array_add(exchange->secrets, forms[i]);
        g_ptr_array_add(exchange->secrets, g_strdup_printf("[secret %.*s]", BYTES_ARGS(name)));
    }
}

/* Appends a text of the request, and gives whether it is a secret. */
static bool fill(struct exchange *exchange, const msgpack_object *word, struct buffer *out) {
    if (word->type != MSGPACK_OBJECT_ARRAY) {
        buffer_add(out, tree_text(word));
        return false;
    }
    struct bytes name = tree_text(&word->via.array.ptr[0]), format = tree_text(&word->via.array.ptr[1]);
    const char *value = config_secret(exchange->effects->config, name, &exchange->error);
    if (!value) return true;
    const char *mark = memmem(format.data, format.size, "%s", 2);
    size_t before = (size_t)(mark - format.data);
    buffer_append(out, format.data, before);
    buffer_add(out, bytes_of(value));
    buffer_append(out, mark + 2, format.size - before - 2);
    note_secret(exchange, name, value);
    return true;
}

typedef void (*pair_writer)(struct exchange *, struct bytes name, struct bytes value, bool is_secret,
                            struct buffer *out);

/* Gives whether any is a secret. */
static bool write_pairs(struct exchange *exchange, const msgpack_object *list, pair_writer write,
                        struct buffer *out) {
    struct buffer value = {0};
    bool any = false;
    for (uint32_t i = 0; list && i < list->via.array.size; i++, value.size = 0) {
        const msgpack_object *pair = list->via.array.ptr[i].via.array.ptr;
        bool is_secret = fill(exchange, &pair[1], &value);
        write(exchange, tree_text(pair), buffer_bytes(&value), is_secret, out);
        any |= is_secret;
    }
    buffer_free(&value);
    return any;
}

static void write_parameter(struct exchange *exchange, struct bytes name, struct bytes value, bool is_secret,
                            struct buffer *out) {
    (void)exchange, (void)is_secret;
    if (out->size) buffer_add(out, BYTES("&"));
    add_escaped(out, name);
    buffer_add(out, BYTES("="));
    add_escaped(out, value);
}

/* Before the closing brace of the object that is in `out`. */
static void write_member(struct exchange *exchange, struct bytes name, struct bytes value, bool is_secret,
                         struct buffer *out) {
    (void)is_secret;
    if (--out->size > 1) buffer_add(out, BYTES(","));
    bool is_text = add_quoted(out, name);
    buffer_add(out, BYTES(":"));
    if (!add_quoted(out, value) || !is_text)
        error_set(&exchange->error, STEMMA_BAD_VALUE, "a secret in the JSON, or its key, is not UTF-8");
    buffer_add(out, BYTES("}"));
}

static void write_header(struct exchange *exchange, struct bytes name, struct bytes value, bool is_secret,
                         struct buffer *out) {
    (void)out;
    static const char *const private[] = {"authorization", "cookie", "host", "proxy-authorization"};
    struct header header = {g_strndup(name.data, name.size), g_strndup(value.data, value.size), is_secret};
    for (size_t i = 0; i < COUNT_OF(private); i++)
        header.is_private |= g_ascii_strcasecmp(header.name, private[i]) == 0;
    g_array_append_val(exchange->headers, header);
    if (strpbrk(header.value, "\r\n"))
        error_set(&exchange->error, STEMMA_BAD_VALUE, "the secret for the header %s has a line break",
                  header.name);
    /* A length of the script's own could make one request pass for two. */
    if (!g_ascii_strcasecmp(header.name, "content-length") ||
        !g_ascii_strcasecmp(header.name, "transfer-encoding"))
        g_array_set_size(exchange->headers, exchange->headers->len - 1);
}

static void add_default(struct exchange *exchange, const char *name, struct bytes value) {
    if (!exchange_find(exchange->headers, name)) write_header(exchange, bytes_of(name), value, false, NULL);
}

static void make_body(struct exchange *exchange, const msgpack_object *request) {
    const msgpack_object *form = tree_get(request, "form"), *json = tree_get(request, "json"),
                         *body = tree_get(request, "body");
    struct buffer *out = &exchange->body;
    buffer_add(out, tree_text(json));
    exchange->body_is_private =
        body   ? fill(exchange, body, out)
        : form ? write_pairs(exchange, form, write_parameter, out)
               : write_pairs(exchange, tree_get(request, "json_secrets"), write_member, out);
    exchange->has_body = form || json || body;
    if (form) add_default(exchange, "Content-Type", BYTES("application/x-www-form-urlencoded"));
    if (json) add_default(exchange, "Content-Type", BYTES("application/json"));
}

static void free_origin(struct exchange *exchange) {
    curl_free(exchange->host);
    curl_free(exchange->port);
    curl_free(exchange->scheme);
    exchange->host = exchange->port = exchange->scheme = NULL;
}

/* Relative to the present URL, if there is one. False if it is none that we can use. */
static bool go_to(struct exchange *exchange, const char *url, enum error_code code, const char *what) {
    exchange->given_url.size = 0;
    exchange->url_is_new = true;
    CURLUcode rc = curl_url_set(exchange->url, CURLUPART_URL, url, CURLU_URLENCODE | CURLU_ALLOW_SPACE);
    if (rc) return !error_set(&exchange->error, code, "%s is wrong: %s", what, curl_url_strerror(rc));
    free_origin(exchange);
    curl_url_get(exchange->url, CURLUPART_HOST, &exchange->host, 0);
    curl_url_get(exchange->url, CURLUPART_PORT, &exchange->port, CURLU_DEFAULT_PORT);
    curl_url_get(exchange->url, CURLUPART_SCHEME, &exchange->scheme, 0);
    if (!g_strcmp0(exchange->scheme, "http") || !g_strcmp0(exchange->scheme, "https")) return true;
    free_origin(exchange);
    return !error_set(&exchange->error, STEMMA_REFUSED, "%s is neither http nor https", what);
}

static void forget_url(struct exchange *exchange) {
    curl_url_set(exchange->url, CURLUPART_URL, NULL, 0);
    free_origin(exchange);
    exchange->given_url.size = 0;
}

/* A URL's user and password leave in base64. */
static void note_login(struct exchange *exchange, struct bytes name) {
    char *user = NULL, *password = NULL;
    curl_url_get(exchange->url, CURLUPART_USER, &user, CURLU_URLDECODE);
    curl_url_get(exchange->url, CURLUPART_PASSWORD, &password, CURLU_URLDECODE);
    if (user || password) {
        char *login = g_strconcat(user ? user : "", ":", password, NULL),
             *encoded = g_base64_encode((const guchar *)login, strlen(login));
        note_secret(exchange, name, encoded);
        g_free(encoded);
        g_free(login);
    }
    curl_free(password);
    curl_free(user);
}

/* Joined as text: libcurl would change the case of the escapes, which a signature may cover. */
static void make_url(struct exchange *exchange, const msgpack_object *request) {
    struct buffer url = {0}, query = {0};
    const msgpack_object *word = tree_get(request, "url");
    bool is_secret = fill(exchange, word, &url), is_given = url.size;
    const char *fragment = memchr(buffer_bytes(&url).data, '#', url.size);
    if (fragment) url.size = (size_t)(fragment - url.data);
    write_pairs(exchange, tree_get(request, "query"), write_parameter, &query);
    if (query.size) buffer_append(&url, memchr(buffer_bytes(&url).data, '?', url.size) ? "&" : "?", 1);
    buffer_add(&url, buffer_bytes(&query));
    buffer_append(&url, "", 1);
    if (!bytes_equal(buffer_bytes(&url), buffer_bytes(&exchange->given_url))) {
        forget_url(exchange);
        if (is_given && go_to(exchange, url.data, STEMMA_BAD_VALUE, "the url"))
            buffer_add(&exchange->given_url, buffer_bytes(&url));
    }
    if (is_secret) note_login(exchange, tree_text(word->via.array.ptr));
    buffer_free(&url);
    buffer_free(&query);
}

void exchange_open(struct exchange *exchange, const struct effects *effects) {
    *exchange = (struct exchange){.effects = effects,
                                  .url = memory_checked(curl_url()),
                                  .headers = new_headers(),
                                  .fields = new_headers(),
                                  .secrets = g_ptr_array_new_with_free_func(g_free)};
}

void exchange_begin(struct exchange *exchange, struct errand *errand) {
    exchange->errand = errand;
    struct tree tree;
    if (tree_parse(&tree, errand->envelope.payload, LIMITS_MAX_LEVELS, &exchange->error)) {
        forget_url(exchange);
        return;
    }
    const msgpack_object *request = &tree.root;
    exchange->idempotent = tree_flag(tree_get(request, "idempotent"));
    struct bytes method = tree_text(tree_get(request, "method"));
    memcpy(exchange->method, method.data, MIN(method.size, sizeof exchange->method - 1));
    write_pairs(exchange, tree_get(request, "headers"), write_header, NULL);
    make_body(exchange, request);
    add_default(exchange, "Idempotency-Key", errand->envelope.name);
    add_default(exchange, "User-Agent", BYTES("stemma/" STEMMA_VERSION));
    make_url(exchange, request);
    tree_free(&tree);
}

void exchange_clear(struct exchange *exchange) {
    free(exchange->errand);
    g_ptr_array_set_size(exchange->secrets, 0);
    buffer_free(&exchange->body);
    buffer_free(&exchange->content);
    *exchange = (struct exchange){.effects = exchange->effects,
                                  .url = exchange->url,
                                  .host = exchange->host,
                                  .port = exchange->port,
                                  .scheme = exchange->scheme,
                                  .given_url = exchange->given_url,
                                  .url_is_new = exchange->url_is_new,
                                  .headers = g_array_set_size(exchange->headers, 0),
                                  .fields = g_array_set_size(exchange->fields, 0),
                                  .secrets = exchange->secrets};
}

void exchange_close(struct exchange *exchange) {
    exchange_clear(exchange);
    free_origin(exchange);
    curl_url_cleanup(exchange->url);
    buffer_free(&exchange->given_url);
    g_array_unref(exchange->headers);
    g_array_unref(exchange->fields);
    g_ptr_array_unref(exchange->secrets);
}

static char *origin_of(const struct exchange *exchange) {
    return g_strjoin(" ", exchange->scheme, exchange->host, exchange->port, NULL);
}

static bool has_secret_in_url(const struct exchange *exchange) {
    char *url = NULL;
    curl_url_get(exchange->url, CURLUPART_URL, &url, 0);
    bool found = url && exchange_has_secret(exchange, bytes_of(url));
    curl_free(url);
    return found;
}

static void leave_origin(struct exchange *exchange) {
    for (guint i = exchange->headers->len; i--;)
        if (g_array_index(exchange->headers, struct header, i).is_private)
            g_array_remove_index(exchange->headers, i);
    if ((exchange->has_body && exchange->body_is_private) || has_secret_in_url(exchange))
        error_set(&exchange->error, STEMMA_REFUSED, "a redirect would take a secret to another host");
}

static void drop_body(struct exchange *exchange) {
    if (strcmp(exchange->method, "HEAD") != 0) g_strlcpy(exchange->method, "GET", sizeof exchange->method);
    exchange->has_body = false;
    exchange->body.size = 0;
    const struct header *type = exchange_find(exchange->headers, "content-type");
    if (type)
        g_array_remove_index(exchange->headers,
                             (guint)(type - (struct header *)(void *)exchange->headers->data));
}

bool exchange_redirect(struct exchange *exchange) {
    long status = exchange->status;
    const struct header *location = exchange_find(exchange->fields, "location");
    bool redirects = (status >= 301 && status <= 303) || status == 307 || status == 308;
    if (exchange->error.code || !redirects || !location) return false;
    if (++exchange->redirects > MOST_REDIRECTS)
        return !error_set(&exchange->error, STEMMA_LIMIT, "there are more than %d redirects", MOST_REDIRECTS);
    if (status == 303 || (status < 303 && strcmp(exchange->method, "POST") == 0)) drop_body(exchange);
    char *from = origin_of(exchange);
    if (go_to(exchange, location->value, STEMMA_REFUSED, "the URL of a redirect")) {
        char *to = origin_of(exchange);
        if (g_ascii_strcasecmp(from, to) != 0) leave_origin(exchange);
        g_free(to);
    }
    g_free(from);
    g_array_set_size(exchange->fields, 0);
    exchange->content.size = exchange->field_bytes = 0;
    exchange->status = 0;
    return !exchange->error.code;
}
