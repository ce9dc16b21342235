/* An exchange's response, and the answer that the instance gets. */
#include <time.h>

#include "base/json.h"
#include "base/pack.h"
#include "effects/http/exchange.h"

enum { MOST_FIELD_BYTES = 256 << 10, MOST_FIELDS = 1000, OWN_LEVELS = 2 };

static void extend(struct header *field, const char *separator, struct bytes value) {
    char *more = g_strstrip(g_strndup(value.data, value.size)),
         *joined = g_strconcat(field->value, separator, more, NULL);
    g_free(field->value);
    g_free(more);
    field->value = g_strstrip(joined);
}

bool exchange_add_field(struct exchange *exchange, struct bytes name, struct bytes value) {
    exchange->field_bytes += name.size + value.size + 4;
    if (exchange->field_bytes > MOST_FIELD_BYTES || exchange->fields->len == MOST_FIELDS)
        return !error_set(&exchange->error, STEMMA_LIMIT, "the response has too many headers");
    bool is_folded = !name.size && value.size && (*value.data == ' ' || *value.data == '\t');
    if (is_folded && exchange->last_field < exchange->fields->len)
        extend(&g_array_index(exchange->fields, struct header, exchange->last_field), " ", value);
    if (name.size == 0) return true;
    char *lower = g_ascii_strdown(name.data, (gssize)name.size);
    struct header *field = exchange_find(exchange->fields, lower);
    if (field) {
        extend(field, ", ", value);
        exchange->last_field = (guint)(field - &g_array_index(exchange->fields, struct header, 0));
        g_free(lower);
    } else {
        struct header first = {lower, g_strstrip(g_strndup(value.data, value.size)), false};
        exchange->last_field = exchange->fields->len;
        g_array_append_val(exchange->fields, first);
    }
    return true;
}

bool exchange_add_content(struct exchange *exchange, struct bytes content) {
    const struct effects *effects = exchange->effects;
    size_t most =
        effects->config->response_bytes ? effects->config->response_bytes : effects->limits.message_bytes;
    if (content.size > most - exchange->content.size)
        return !error_set(&exchange->error, STEMMA_LIMIT,
                          "the response is larger than the limit of %zu bytes", most);
    buffer_add(&exchange->content, content);
    return true;
}

void exchange_lose(struct exchange *exchange, enum error_code code, const char *reason) {
    exchange->is_passing = true;
    if (exchange->sent && !exchange->idempotent) {
        error_set(&exchange->error, STEMMA_UNKNOWN_OUTCOME, "it may or may not have taken effect: %s",
                  reason);
    } else {
        error_set(&exchange->error, code, "%s", reason);
    }
}

/* How many bytes at the start of the text spell the form, or 0. Encoders of URLs differ in what they escape,
 * so each byte may be. */
static size_t spell(struct bytes text, struct bytes form) {
    if (text.size >= form.size && memcmp(text.data, form.data, form.size) == 0) return form.size;
    size_t at = 0;
    for (size_t i = 0; i < form.size; i++) {
        const char *next = text.data + at;
        uint8_t byte = (uint8_t)form.data[i];
        if (at == text.size) return 0;
        if (*next == '%' && text.size - at > 2 && g_ascii_xdigit_value(next[1]) == byte >> 4 &&
            g_ascii_xdigit_value(next[2]) == (byte & 15)) {
            at += 3;
        } else if (*next == form.data[i] || (*next == '+' && byte == ' ')) {
            at++;
        } else {
            return 0;
        }
    }
    return at;
}

/* The first part of the text that spells the form; empty if there is none. */
static struct bytes find_form(struct bytes text, struct bytes form) {
    for (size_t at = 0; at < text.size; at++) {
        struct bytes rest = {text.data + at, text.size - at};
        size_t size =
            *rest.data == *form.data || *rest.data == '%' || *rest.data == '+' ? spell(rest, form) : 0;
        if (size) return (struct bytes){rest.data, size};
    }
    return NO_BYTES;
}

/* A server may well repeat what it was sent, and the answer is stored. */
static void redact(const struct exchange *exchange, struct buffer *text) {
    for (guint i = 0; i < exchange->secrets->len; i += 2) {
        struct bytes form = bytes_of(exchange->secrets->pdata[i]), rest = buffer_bytes(text);
        struct buffer clean = {0};
        for (struct bytes found; (found = find_form(rest, form)).size;) {
            size_t before = (size_t)(found.data - rest.data);
            buffer_append(&clean, rest.data, before);
            buffer_add(&clean, bytes_of(exchange->secrets->pdata[i + 1]));
            rest = (struct bytes){found.data + found.size, rest.size - before - found.size};
        }
        if (clean.size == 0) continue;
        buffer_add(&clean, rest);
        buffer_free(text);
        *text = clean;
    }
}

static void pack_redacted(const struct exchange *exchange, const char *text, struct buffer *out) {
    struct buffer copy = {0};
    if (exchange->secrets->len) buffer_add(&copy, bytes_of(text));
    redact(exchange, &copy);
    pack_string(out, copy.size ? buffer_bytes(&copy) : bytes_of(text));
    buffer_free(&copy);
}

bool exchange_has_secret(const struct exchange *exchange, struct bytes text) {
    for (guint i = 0; i < exchange->secrets->len; i += 2)
        if (find_form(text, bytes_of(exchange->secrets->pdata[i])).size) return true;
    return false;
}

/* JSON has many ways to escape a text, so one that hides a secret is written anew, in ours. */
static void redact_content(struct exchange *exchange) {
    struct buffer *content = &exchange->content, packed = {0};
    struct error unused;
    redact(exchange, content);
    if (!exchange->secrets->len || !memchr(buffer_bytes(content).data, '\\', content->size)) return;
    if (json_to_packed(buffer_bytes(content), LIMITS_MAX_LEVELS, &packed, &unused) == 0 &&
        exchange_has_secret(exchange, buffer_bytes(&packed))) {
        content->size = 0;
        json_from_packed(buffer_bytes(&packed), JSON_LENIENT, content, &unused);
        redact(exchange, content);
    }
    buffer_free(&packed);
}

size_t exchange_pack_content(const struct exchange *exchange, const GArray *headers, struct bytes content,
                             struct buffer *out) {
    const struct header *type = exchange_find(headers, "content-type");
    unsigned levels = exchange->effects->limits.message_levels;
    pack_text(out, "body");
    pack_string(out, content);
    if (!content.size || !((type && strcasestr(type->value, "json")) || strchr("{[", content.data[0])))
        return 1;
    size_t size = out->size;
    struct error unused;
    pack_text(out, "json");
    bool is_json = json_to_packed(content, levels > OWN_LEVELS ? levels - OWN_LEVELS : 1, out, &unused) == 0;
    if (is_json) return 2;
    out->size = size;
    return 1;
}

static void pack_response(struct exchange *exchange, struct buffer *out) {
    size_t mark = pack_open(out);
    pack_text(out, "status");
    pack_int64(out, exchange->status);
    pack_text(out, "headers");
    pack_map(out, exchange->fields->len);
    for (guint i = 0; i < exchange->fields->len; i++) {
        const struct header *field = &g_array_index(exchange->fields, struct header, i);
        pack_redacted(exchange, field->name, out);
        pack_redacted(exchange, field->value, out);
    }
    redact_content(exchange);
    pack_close_map(
        out, mark,
        2 + exchange_pack_content(exchange, exchange->fields, buffer_bytes(&exchange->content), out));
}

static int64_t retry_after_ms(const struct exchange *exchange) {
    const struct header *field = exchange_find(exchange->fields, "retry-after");
    guint64 seconds;
    if (!field) return 0;
    if (g_ascii_string_to_unsigned(field->value, 10, 0, UINT32_MAX, &seconds, NULL))
        return (int64_t)seconds * 1000;
    time_t until = curl_getdate(field->value, NULL), now = time(NULL);
    return until > now ? (int64_t)(until - now) * 1000 : 0;
}

/* `trouble` gets the cause alone. */
static void pack_failure(struct exchange *exchange, struct buffer *trouble, struct buffer *out) {
    bool is_status = !exchange->error.code;
    if (is_status) buffer_printf(trouble, "the status is %ld", exchange->status);
    if (!is_status) buffer_add(trouble, bytes_of(exchange->error.message));
    redact(exchange, trouble);
    char *whole = g_strdup_printf("%s %s%s%s: %.*s", exchange->method,
                                  exchange->host ? exchange->host : "request", exchange->port ? ":" : "",
                                  exchange->port ? exchange->port : "", BYTES_ARGS(buffer_bytes(trouble)));
    char *message = g_utf8_make_valid(whole, -1);
    pack_map(out, 2 + is_status);
    pack_text(out, "code");
    pack_text(out, is_status ? "http" : error_name(exchange->error.code));
    pack_text(out, "message");
    pack_redacted(exchange, message, out);
    if (is_status) pack_text(out, "response");
    if (is_status) pack_response(exchange, out);
    g_free(message);
    g_free(whole);
}

void exchange_finish(struct exchange *exchange, bool attended) {
    struct buffer value = {0}, trouble = {0};
    long status = exchange->error.code ? 0 : exchange->status;
    struct envelope answer = {.kind = MESSAGE_FETCHED, .number = (uint64_t)status};
    if (status && status < 400) {
        answer.flags = MESSAGE_OK;
        pack_response(exchange, &value);
    } else {
        bool may_pass = exchange->is_passing || status == 408 || status == 429 || status >= 500;
        answer.flags = may_pass ? MESSAGE_TRY_AGAIN : 0;
        answer.time_ms = retry_after_ms(exchange);
        pack_failure(exchange, &trouble, &value);
    }
    answer.payload = buffer_bytes(&value);
    answer.extra = buffer_bytes(&trouble);
    errand_answer(exchange->effects, exchange->errand, &answer, attended);
    buffer_free(&value);
    buffer_free(&trouble);
    exchange_clear(exchange);
}
