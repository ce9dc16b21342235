#include "host/remote.h"

#include <glib.h>

#include "api/answer.h"
#include "base/quote.h"
#include "effects/http/trust.h"
#include "host/request.h"

enum { CONNECT_SECONDS = 10, MOST_ANSWER_BYTES = 1 << 30 };

#define MSGPACK_TYPE "application/msgpack"

struct exchange {
    struct remote *remote;
    struct request request;
    bool repeatable, sent, given_up;
    struct buffer answer;
    char trouble[CURL_ERROR_SIZE];
};

static size_t on_data(char *data, size_t one, size_t size, void *context) {
    (void)one;
    struct exchange *exchange = context;
    if (exchange->answer.size + size > MOST_ANSWER_BYTES) return 0;
    buffer_append(&exchange->answer, data, size);
    return size;
}

/* Left alone, libcurl sends a request again if a reused connection closes without an answer. */
/* NOLINTNEXTLINE(readability-non-const-parameter): libcurl fixes the signature. */
static int on_sending(void *context, char *peer, char *own, int peer_port, int own_port) {
    (void)peer, (void)own, (void)peer_port, (void)own_port;
    struct exchange *exchange = context;
    if (exchange->sent && !exchange->repeatable) return CURL_PREREQFUNC_ABORT;
    exchange->sent = true;
    return CURL_PREREQFUNC_OK;
}

static int on_progress(void *context, curl_off_t to_get, curl_off_t got, curl_off_t to_put, curl_off_t put) {
    (void)to_get, (void)got, (void)to_put, (void)put;
    struct exchange *exchange = context;
    exchange->given_up = !exchange->remote->keep_waiting(exchange->remote->context);
    return exchange->given_up;
}

static struct curl_slist *add_header(struct curl_slist *headers, const char *name, const char *value) {
    if (!value) return headers;
    char *line = g_strconcat(name, value, NULL);
    headers = memory_checked(curl_slist_append(headers, line));
    g_free(line);
    return headers;
}

static CURLcode transfer(struct exchange *exchange, const struct operation *operation) {
    const struct remote *remote = exchange->remote;
    const struct request *request = &exchange->request;
    CURL *curl = remote->curl;
    char *url = g_strconcat(remote->url, request->target.data, NULL);
    struct curl_slist *headers = add_header(NULL, "Content-Type: ", MSGPACK_TYPE);
    headers = add_header(headers, "Accept: ", MSGPACK_TYPE);
    headers = add_header(headers, "Authorization: Bearer ", remote->token);
    headers = add_header(headers, "Idempotency-Key: ", request->key);

    curl_easy_reset(curl); /* The connection stays. */
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    if (operation->method == HTTP_POST || request->body.size) {
        curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request->body.size);
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS, buffer_bytes(&request->body).data);
    }
    trust_apply(curl, remote->ca_file);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_SECONDS);
    curl_easy_setopt(curl, CURLOPT_TCP_KEEPALIVE,
                     1L); /* A wait has no other way to learn of a lost server. */
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, exchange->trouble);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_data);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, exchange);
    curl_easy_setopt(curl, CURLOPT_PREREQFUNCTION, on_sending);
    curl_easy_setopt(curl, CURLOPT_PREREQDATA, exchange);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_progress);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, exchange);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, (long)!remote->keep_waiting);
    CURLcode code = curl_easy_perform(curl);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, NULL);
    curl_slist_free_all(headers);
    g_free(url);
    return code;
}

static int explain_loss(const struct exchange *exchange, const struct operation *operation, CURLcode code,
                        struct error *error) {
    const char *url = exchange->remote->url;
    const char *cause = exchange->trouble[0] ? exchange->trouble : curl_easy_strerror(code);
    if (exchange->given_up) return error_set(error, STEMMA_CANCELLED, "interrupted");
    if (code == CURLE_URL_MALFORMAT || (code == CURLE_UNSUPPORTED_PROTOCOL && !exchange->sent))
        return error_set(error, STEMMA_BAD_VALUE, "expected a URL such as " REMOTE_URL ", got %s", url);
    if (!exchange->sent && code == CURLE_COULDNT_CONNECT)
        return error_set(error, STEMMA_UNAVAILABLE,
                         "no server answers at %s; start one with `stemma serve`, or set STEMMA_URL", url);
    if (code == CURLE_SSL_CACERT_BADFILE && exchange->remote->ca_file)
        return error_set(error, STEMMA_BAD_VALUE,
                         "cannot read certificates in the PEM format from the CA file %s",
                         quote_text(bytes_of(exchange->remote->ca_file)).text);
    if (code == CURLE_PEER_FAILED_VERIFICATION)
        return error_set(error, STEMMA_UNAVAILABLE,
                         "cannot trust %s: %s; a private authority is named by STEMMA_CA_FILE", url, cause);
    if (code == CURLE_SSL_CONNECT_ERROR)
        return error_set(error, STEMMA_UNAVAILABLE, "cannot reach %s, which may not have TLS: %s", url,
                         cause);
    if (!exchange->sent) return error_set(error, STEMMA_UNAVAILABLE, "cannot reach %s: %s", url, cause);
    if (operation->method == HTTP_GET)
        return error_set(error, STEMMA_UNAVAILABLE, "lost the connection to %s", url);
    return error_set(error, STEMMA_UNKNOWN_OUTCOME,
                     "lost the connection to %s, so the %s may or may not have taken effect", url,
                     operation->name);
}

/* Appends the answer, or the server's error. */
static int read_answer(const struct exchange *exchange, bool *ok, struct buffer *out, struct error *error) {
    const struct remote *remote = exchange->remote;
    long status = 0;
    const char *type = NULL;
    curl_easy_getinfo(remote->curl, CURLINFO_RESPONSE_CODE, &status);
    curl_easy_getinfo(remote->curl, CURLINFO_CONTENT_TYPE, &type);
    if (status == 401 && !remote->token) return (int)(*error = remote->no_token).code;
    if (status == 426)
        return error_set(error, STEMMA_UNAVAILABLE, "%s takes only TLS: begin the URL with https://",
                         remote->url);
    if (status == 414)
        return error_set(error, STEMMA_LIMIT, "the arguments are too long for the server's URLs");
    struct bytes answer = buffer_bytes(&exchange->answer);
    if (type && g_str_has_prefix(type, MSGPACK_TYPE) && packed_check(answer, ANSWER_LEVELS, error) == 0) {
        *ok = status == 200;
        msgpack_object value = *ok ? packed_take(&answer) : packed_get(answer, "error");
        if (*ok || value.type != MSGPACK_OBJECT_NIL) {
            packed_put(out, &value);
            return 0;
        }
    }
    return error_set(error, STEMMA_UNAVAILABLE, "%s answered with HTTP status %ld, but not as Stemma does",
                     remote->url, status);
}

static bool perform(struct endpoint *endpoint, const struct operation *operation, struct bytes arguments,
                    struct buffer *out) {
    struct exchange exchange = {.remote = CONTAINER_OF(endpoint, struct remote, endpoint)};
    struct error error;
    bool ok = false;
    int rc = request_make(&exchange.request, operation, arguments, &error);
    if (rc == 0) {
        exchange.repeatable = operation->method == HTTP_GET || exchange.request.key;
        CURLcode code = transfer(&exchange, operation);
        rc = code ? explain_loss(&exchange, operation, code, &error)
                  : read_answer(&exchange, &ok, out, &error);
    }
    if (rc) error_pack(out, &error, 0);
    request_free(&exchange.request);
    buffer_free(&exchange.answer);
    return ok;
}

static void close_remote(struct endpoint *endpoint) {
    struct remote *remote = CONTAINER_OF(endpoint, struct remote, endpoint);
    curl_easy_cleanup(remote->curl);
    g_free(remote->url);
    g_free(remote->token);
    g_free(remote->ca_file);
}

static const char *given_or_set(const char *given, const char *variable) {
    const char *value = given ? given : getenv(variable);
    return value && (given || *value) ? value : NULL;
}

/* Having none is an error only once a server asks for it: that no server is there matters more. */
static char *read_token(const char *data, struct error *why_not) {
    char *path = g_build_filename(data ? data : REMOTE_DATA, "token", NULL), *token = NULL;
    if (!g_file_get_contents(path, &token, NULL, NULL))
        error_set(
            why_not, STEMMA_REFUSED,
            "the server wants a token, and %s cannot be read; set STEMMA_TOKEN, or name its data folder",
            path);
    g_free(path);
    return token;
}

int remote_open(struct remote *remote, const struct remote_address *address, struct error *error) {
    const char *url = given_or_set(address->url, "STEMMA_URL");
    const char *token = given_or_set(address->token, "STEMMA_TOKEN");
    *remote = (struct remote){.endpoint = {.perform = perform, .close = close_remote},
                              .curl = memory_checked(curl_easy_init()),
                              .ca_file = g_strdup(given_or_set(address->ca_file, "STEMMA_CA_FILE")),
                              .url = g_strdup(url ? url : REMOTE_URL)};
    if (g_str_has_suffix(remote->url, "/")) remote->url[strlen(remote->url) - 1] = '\0';
    remote->token = token ? g_strdup(token) : read_token(address->data, &remote->no_token);
    if (!remote->token || request_fits_header(bytes_of(g_strstrip(remote->token)))) return 0;
    close_remote(&remote->endpoint);
    return error_set(error, STEMMA_BAD_VALUE, "a token is one line of printable ASCII characters");
}
