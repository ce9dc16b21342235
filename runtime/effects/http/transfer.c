#include "effects/http/transfer.h"

#include "effects/http/address.h"
#include "effects/http/trust.h"

enum { IDLE_SECONDS = 118 /* libcurl's own. */ };

static int judge(const struct exchange *exchange, const struct in6_addr *address, struct error *error) {
    return address_judge(exchange->effects->config, exchange->host,
                         (unsigned)strtoul(exchange->port, NULL, 10), address, error);
}

static curl_socket_t open_socket(void *context, curlsocktype purpose, struct curl_sockaddr *peer) {
    (void)purpose;
    struct transfer *transfer = context;
    struct in6_addr address = address_of_socket(&peer->addr);
    struct error refusal;
    if (judge(&transfer->exchange, &address, &refusal)) {
        transfer->refusal = refusal;
        return CURL_SOCKET_BAD;
    }
    transfer->has_allowed = true;
    return socket(peer->family, peer->socktype | SOCK_CLOEXEC, peer->protocol);
}

/* When a connection that it has used before closes with no answer, libcurl would send the request again. */
/* NOLINTNEXTLINE(readability-non-const-parameter) */
static int before_request(void *context, char *peer, char *own, int peer_port, int own_port) {
    (void)peer, (void)own, (void)peer_port, (void)own_port;
    struct transfer *transfer = context;
    if (transfer->begun) return CURL_PREREQFUNC_ABORT;
    transfer->begun = transfer->exchange.sent = true;
    return CURL_PREREQFUNC_OK;
}

static size_t on_line(char *line, size_t one, size_t size, void *context) {
    (void)one;
    struct transfer *transfer = context;
    struct exchange *exchange = &transfer->exchange;
    bool is_status = size > 5 && memcmp(line, "HTTP/", 5) == 0;
    const char *colon = is_status || (size && g_ascii_isspace(*line)) ? NULL : memchr(line, ':', size);
    size_t name_size = colon ? (size_t)(colon - line) : 0, skipped = colon ? name_size + 1 : 0;
    if (is_status) g_array_set_size(exchange->fields, 0); /* Those were of an interim response. */
    transfer->has_head = !is_status && (transfer->has_head || (size && (*line == '\r' || *line == '\n')));
    return exchange_add_field(exchange, (struct bytes){line, name_size},
                              (struct bytes){line + skipped, size - skipped})
               ? size
               : 0;
}

static size_t on_content(char *data, size_t one, size_t size, void *exchange) {
    (void)one;
    return exchange_add_content(exchange, (struct bytes){data, size}) ? size : 0;
}

static void add_line(struct transfer *transfer, const char *name, const char *separator, const char *value) {
    char *line = g_strconcat(name, separator, value, NULL);
    transfer->lines = memory_checked(curl_slist_append(transfer->lines, line));
    g_free(line);
}

/* The handle may not have been reset, so this sets anew each option that any request changes. */
static void set_request(struct transfer *transfer) {
    const struct exchange *exchange = &transfer->exchange;
    CURL *handle = transfer->handle;
    for (guint i = 0; i < exchange->headers->len; i++) {
        const struct header *header = &g_array_index(exchange->headers, struct header, i);
        add_line(transfer, header->name, *header->value ? ": " : ";", header->value);
    }
    bool is_head = strcmp(exchange->method, "HEAD") == 0;
    curl_easy_setopt(handle, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)-1);
    curl_easy_setopt(handle, CURLOPT_POSTFIELDS, NULL);
    curl_easy_setopt(handle, CURLOPT_HTTPGET, 1L);
    if (!is_head &&
        (exchange->has_body || exchange->method[0] == 'P')) { /* POST, PUT, PATCH: they need a length. */
        if (!exchange_find(exchange->headers, "content-type")) add_line(transfer, "Content-Type", ":", "");
        add_line(transfer, "Expect", ":", "");
        curl_easy_setopt(handle, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)exchange->body.size);
        curl_easy_setopt(handle, CURLOPT_POSTFIELDS, buffer_bytes(&exchange->body).data);
    }
    /* A body that stayed compressed would have no `json`, and could hide a secret. */
    curl_easy_setopt(handle, CURLOPT_ACCEPT_ENCODING,
                     exchange_find(exchange->headers, "accept-encoding") ? "" : NULL);
    curl_easy_setopt(handle, CURLOPT_NOBODY, (long)is_head);
    curl_easy_setopt(handle, CURLOPT_CUSTOMREQUEST, exchange->method);
    curl_easy_setopt(handle, CURLOPT_HTTPHEADER, transfer->lines);
    /* A server that closes an idle connection just as it is used again leaves the outcome unknown. */
    curl_easy_setopt(handle, CURLOPT_MAXAGE_CONN, exchange->idempotent ? (long)IDLE_SECONDS : 1L);
    curl_easy_setopt(handle, CURLOPT_TIMEOUT_MS, (long)CLAMP(transfer->left_ms, 1, INT32_MAX));
}

/* For each new URL, so that libcurl remembers nothing of the last, such as its password. */
static void reset_handle(struct transfer *transfer) {
    struct exchange *exchange = &transfer->exchange;
    CURL *handle = transfer->handle;
    curl_easy_reset(handle);
    exchange->url_is_new = false;
    curl_easy_setopt(handle, CURLOPT_CURLU, exchange->url);
    trust_apply(handle, config_find(exchange->effects->config, CONFIG_AUTHORITIES, NO_BYTES));
    curl_easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
    /* Or a try that times out in a look-up holds up all others until the name server has answered. */
    curl_easy_setopt(handle, CURLOPT_QUICK_EXIT, 1L);
    curl_easy_setopt(handle, CURLOPT_ERRORBUFFER, transfer->trouble);
    curl_easy_setopt(handle, CURLOPT_PRIVATE, transfer);
    curl_easy_setopt(handle, CURLOPT_OPENSOCKETFUNCTION, open_socket);
    curl_easy_setopt(handle, CURLOPT_OPENSOCKETDATA, transfer);
    curl_easy_setopt(handle, CURLOPT_PREREQFUNCTION, before_request);
    curl_easy_setopt(handle, CURLOPT_PREREQDATA, transfer);
    curl_easy_setopt(handle, CURLOPT_HEADERFUNCTION, on_line);
    curl_easy_setopt(handle, CURLOPT_HEADERDATA, transfer);
    curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, on_content);
    curl_easy_setopt(handle, CURLOPT_WRITEDATA, exchange);
}

struct transfer *transfer_new(const struct effects *effects) {
    struct transfer *transfer = memory_zeroed(sizeof *transfer);
    transfer->handle = memory_checked(curl_easy_init());
    exchange_open(&transfer->exchange, effects);
    return transfer;
}

void transfer_free(struct transfer *transfer) {
    curl_easy_cleanup(transfer->handle);
    curl_slist_free_all(transfer->lines);
    exchange_close(&transfer->exchange);
    free(transfer);
}

bool transfer_prepare(struct transfer *transfer) {
    struct exchange *exchange = &transfer->exchange;
    if (exchange->error.code || judge(exchange, NULL, &exchange->error)) return false;
    transfer->begun = transfer->has_allowed = transfer->has_head = false;
    transfer->refusal.code = STEMMA_OK;
    if (exchange->url_is_new) reset_handle(transfer);
    set_request(transfer);
    return true;
}

void transfer_end(struct transfer *transfer, CURLcode result) {
    struct exchange *exchange = &transfer->exchange;
    curl_off_t spent_us = 0;
    curl_easy_getinfo(transfer->handle, CURLINFO_TOTAL_TIME_T, &spent_us);
    curl_easy_getinfo(transfer->handle, CURLINFO_RESPONSE_CODE, &exchange->status);
    transfer->left_ms -= spent_us / 1000;
    curl_slist_free_all(transfer->lines);
    transfer->lines = NULL;
    if (result == CURLE_OK && !transfer->has_head) /* libcurl takes that for a whole answer with no body. */
        exchange_lose(exchange, STEMMA_UNAVAILABLE, "the connection closed within the answer's headers");
    if (result == CURLE_OUT_OF_MEMORY && transfer->begun && !exchange->error.code) /* Past 100 KiB. */
        error_set(&exchange->error, STEMMA_LIMIT, "a header of the response is too long");
    if (result == CURLE_OK || exchange->error.code) return;
    if (transfer->refusal.code && !transfer->has_allowed) {
        exchange->error = transfer->refusal;
        return;
    }
    const char *reason = result == CURLE_ABORTED_BY_CALLBACK ? "the connection closed with no answer"
                         : *transfer->trouble                ? transfer->trouble
                                                             : curl_easy_strerror(result);
    exchange_lose(exchange, result == CURLE_OPERATION_TIMEDOUT ? STEMMA_TIMEOUT : STEMMA_UNAVAILABLE, reason);
    exchange->is_passing = !trust_has_failed(result);
}
