#include "effects/bridge/trip.h"

#include <glib.h>

#include "base/pack.h"
#include "base/quote.h"
#include "base/tree.h"
#include "bridge/bridge.h"
#include "effects/http/trust.h"

enum { CONNECT_MS = 5000, SILENT_SECONDS = 10, ANSWER_OVERHEAD_BYTES = 1 << 20 };

static const char *setting(const struct trip *trip, enum config_kind kind) {
    return config_find(trip->effects->config, kind, trip->errand->envelope.name);
}

static size_t on_content(char *data, size_t one, size_t size, void *context) {
    (void)one;
    struct trip *trip = context;
    if (trip->response.size + size > trip->effects->limits.message_bytes + ANSWER_OVERHEAD_BYTES) return 0;
    buffer_append(&trip->response, data, size);
    return size;
}

/* NOLINTNEXTLINE(readability-non-const-parameter) */
static int before_request(void *context, char *peer, char *own, int peer_port, int own_port) {
    (void)peer, (void)own, (void)peer_port, (void)own_port;
    ((struct trip *)context)->requests++;
    return CURL_PREREQFUNC_OK;
}

static int find_token(struct trip *trip) {
    const char *secret = setting(trip, CONFIG_BRIDGE_SECRET);
    trip->token = secret ? config_secret(trip->effects->config, bytes_of(secret), &trip->error)
                         : setting(trip, CONFIG_BRIDGE_TOKEN);
    if (!trip->token) return (int)trip->error.code;
    for (const char *at = trip->token; *at; at++)
        if (!g_ascii_isprint(*at))
            return error_set(&trip->error, STEMMA_REFUSED, "its token is not one line of ASCII");
    return 0;
}

static void set_lines(struct trip *trip) {
    char *authorization = g_strconcat("Authorization: Bearer ", trip->token, NULL);
    const char *const lines[] = {authorization, "Content-Type: application/msgpack",
                                 "Accept: application/msgpack", "Expect:"};
    for (size_t i = 0; i < COUNT_OF(lines); i++)
        trip->lines = memory_checked(curl_slist_append(trip->lines, lines[i]));
    g_free(authorization);
    curl_easy_setopt(trip->handle, CURLOPT_HTTPHEADER, trip->lines);
}

bool trip_prepare(struct trip *trip) {
    const struct envelope *errand = &trip->errand->envelope;
    trip->url = setting(trip, CONFIG_BRIDGE_URL);
    if (!trip->url) error_set(&trip->error, STEMMA_REFUSED, ERROR_NO_BRIDGE, BYTES_ARGS(errand->name));
    if (!trip->url || find_token(trip)) return false;
    CURL *handle = trip->handle = memory_checked(curl_easy_init());
    char *url = g_strconcat(trip->url, "/v1/exchange", NULL);
    curl_easy_setopt(handle, CURLOPT_URL, url);
    g_free(url);
    set_lines(trip);
    pack_blob(&trip->body, errand->payload);
    curl_easy_setopt(handle, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)trip->body.size);
    curl_easy_setopt(handle, CURLOPT_POSTFIELDS, trip->body.data);
    const char *authorities = setting(trip, CONFIG_BRIDGE_CA);
    if (!authorities) authorities = config_find(trip->effects->config, CONFIG_AUTHORITIES, NO_BYTES);
    trust_apply(handle, authorities);
    curl_easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(handle, CURLOPT_CONNECTTIMEOUT_MS, (long)CONNECT_MS);
    /* Not a limit on the whole: a large batch on a slow line would never get through. */
    curl_easy_setopt(handle, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(handle, CURLOPT_LOW_SPEED_TIME, (long)(errand->number / 1000 + SILENT_SECONDS));
    curl_easy_setopt(handle, CURLOPT_ERRORBUFFER, trip->trouble);
    curl_easy_setopt(handle, CURLOPT_PRIVATE, trip);
    curl_easy_setopt(handle, CURLOPT_PREREQFUNCTION, before_request);
    curl_easy_setopt(handle, CURLOPT_PREREQDATA, trip);
    curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, on_content);
    curl_easy_setopt(handle, CURLOPT_WRITEDATA, trip);
    return true;
}

static enum error_code judge_status(long status, bool is_stemma) {
    if (status >= 500 || status == 408 || status == 413 || status == 429) return STEMMA_UNAVAILABLE;
    return status == 410 && is_stemma ? STEMMA_LOST : STEMMA_REFUSED;
}

/* Gives what the far side has said, or else sets the error. */
static struct bytes read_response(struct trip *trip, long status) {
    struct tree tree;
    struct bytes said = NO_BYTES, reason = NO_BYTES; /* They point into the response. */
    if (tree_parse(&tree, buffer_bytes(&trip->response), 4, &trip->error) == 0) {
        said = tree_text(&tree.root);
        reason = tree_text(tree_get(tree_get(&tree.root, "error"), "message"));
        tree_free(&tree);
    }
    trip->error.code = STEMMA_OK;
    if (status == 200 && said.size) return said;
    if (memmem(reason.data, reason.size, trip->token, strlen(trip->token))) reason = BYTES("(withheld)");
    error_set(&trip->error, judge_status(status, reason.size), "%s answers %ld: %s", trip->url, status,
              reason.size ? quote_text(reason).text : "it is not a Stemma server");
    return NO_BYTES;
}

static struct bytes conclude(struct trip *trip, CURLcode result, bool *is_untaken) {
    long status = 0;
    curl_easy_getinfo(trip->handle, CURLINFO_RESPONSE_CODE, &status);
    *is_untaken = trip->requests == 0 || (trip->requests == 1 && status >= 300 && status < 500);
    if (result == CURLE_OK || status >= 300) return read_response(trip, status);
    error_set(&trip->error, trust_has_failed(result) ? STEMMA_REFUSED : STEMMA_UNAVAILABLE, "%s: %s",
              trip->url, *trip->trouble ? trip->trouble : curl_easy_strerror(result));
    return NO_BYTES;
}

static void pack_rights(const struct trip *trip, struct buffer *out) {
    const char *role = setting(trip, CONFIG_BRIDGE_ROLE), *prefix = setting(trip, CONFIG_BRIDGE_PATH);
    bridge_pack_rights(out, (struct bridge_rights){role ? (enum bridge_role)(*role - '0') : BRIDGE_MESSAGE,
                                                   prefix ? bytes_of(prefix) : NO_BYTES});
}

void trip_answer(struct trip *trip, CURLcode result, uint32_t flags) {
    bool is_untaken = true;
    struct buffer rights = {0};
    struct envelope answer = {.kind = MESSAGE_EXCHANGED, .flags = flags | MESSAGE_OK};
    if (trip->handle) answer.payload = conclude(trip, result, &is_untaken);
    if (trip->error.code) {
        answer.flags = flags | (is_untaken ? MESSAGE_TRY_AGAIN : 0);
        answer.number = trip->error.code;
        answer.payload = bytes_of(trip->error.message);
    }
    pack_rights(trip, &rights);
    answer.extra = buffer_bytes(&rights);
    errand_answer(trip->effects, trip->errand, &answer, false);
    buffer_free(&rights);
}

void trip_free(struct trip *trip) {
    curl_easy_cleanup(trip->handle);
    curl_slist_free_all(trip->lines);
    buffer_free(&trip->body);
    buffer_free(&trip->response);
    free(trip->errand);
    free(trip);
}
