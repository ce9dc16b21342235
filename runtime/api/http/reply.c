#include "api/http/reply.h"

#include <glib.h>
#include <microhttpd.h>

#include "api/answer.h"
#include "base/json.h"

enum { STATUS_UNPROCESSABLE = 422, STATUS_TOO_LARGE = 413 }; /* The library has renamed both. */

static const unsigned short statuses[] = {
    [STEMMA_NOT_FOUND] = MHD_HTTP_NOT_FOUND,
    [STEMMA_ENDED] = MHD_HTTP_GONE,
    [STEMMA_NO_HANDLER] = MHD_HTTP_NOT_FOUND,
    [STEMMA_TIMEOUT] = MHD_HTTP_GATEWAY_TIMEOUT, /* Browsers take a 408 as leave to send it again. */
    [STEMMA_DEADLOCK] = MHD_HTTP_CONFLICT,
    [STEMMA_CANCELLED] = MHD_HTTP_GONE,
    [STEMMA_TERMINATED] = MHD_HTTP_GONE,
    [STEMMA_LOST] = MHD_HTTP_GONE,
    [STEMMA_EXISTS] = MHD_HTTP_CONFLICT,
    [STEMMA_REFUSED] = MHD_HTTP_FORBIDDEN,
    [STEMMA_FULL] = MHD_HTTP_TOO_MANY_REQUESTS,
    [STEMMA_BAD_VALUE] = MHD_HTTP_BAD_REQUEST,
    [STEMMA_LIMIT] = STATUS_TOO_LARGE,
    [STEMMA_FAILED] = MHD_HTTP_INTERNAL_SERVER_ERROR,
    [STEMMA_UNKNOWN_OUTCOME] = MHD_HTTP_BAD_GATEWAY,
    [STEMMA_BAD_SCRIPT] = MHD_HTTP_BAD_REQUEST,
    [STEMMA_STUCK] = MHD_HTTP_CONFLICT,
    [STEMMA_UNAVAILABLE] = MHD_HTTP_SERVICE_UNAVAILABLE,
};

static unsigned status_of(struct bytes error) {
    enum error_code code = answer_code(packed_text(error, "code"));
    if (!code) return STATUS_UNPROCESSABLE; /* The user's own failure. */
    /* These would blame the request, or its token, for what went wrong inside an instance. */
    if ((code == STEMMA_BAD_VALUE || code == STEMMA_LIMIT) && packed_has(error, "source"))
        return MHD_HTTP_INTERNAL_SERVER_ERROR;
    return bytes_equal(packed_text(error, "message"), BYTES(ERROR_KEY_REUSED)) ? MHD_HTTP_CONFLICT
                                                                               : statuses[code];
}

/* GLib takes a NUL for the end of the text. */
static bool is_utf8(struct bytes text) {
    const char *at = text.data, *end = at + text.size;
    while (!g_utf8_validate_len(at, (gsize)(end - at), &at))
        if (*at++) return false;
    return true;
}

/* Readers in other languages raise on a `str` that is not UTF-8. */
static int write_msgpack(struct bytes packed, struct buffer *out, struct error *error) {
    int rc = packed_check(packed, ANSWER_LEVELS, error);
    if (rc) return rc;
    do {
        msgpack_object head = packed_head(&packed);
        if (head.type == MSGPACK_OBJECT_STR && !is_utf8(tree_text(&head)))
            pack_blob(out, tree_text(&head));
        else
            packed_put(out, &head);
    } while (packed.size);
    return 0;
}

static int write_body(struct reply *reply, enum reply_format format, struct bytes packed, bool lenient,
                      struct error *error) {
    reply->body.size = 0;
    reply->headers = NULL;
    reply->type = format == REPLY_MSGPACK ? "application/msgpack" : "application/json";
    if (format == REPLY_MSGPACK) return write_msgpack(packed, &reply->body, error);
    return json_from_packed(packed, lenient ? JSON_LENIENT : JSON_EXACT, &reply->body, error);
}

void reply_value(struct reply *reply, enum reply_format format, struct bytes packed, bool lenient) {
    struct error error;
    reply->status = MHD_HTTP_OK;
    if (write_body(reply, format, packed, lenient, &error) == 0) return;
    error_prefix(&error, "the answer can be had only as application/msgpack");
    reply_error(reply, format, &error);
    reply->status = MHD_HTTP_NOT_ACCEPTABLE;
}

void reply_packed_error(struct reply *reply, enum reply_format format, struct bytes packed) {
    static const char *const try_later[] = {MHD_HTTP_HEADER_RETRY_AFTER, "1", NULL};
    struct buffer wrapped = {0};
    pack_map(&wrapped, 1);
    pack_text(&wrapped, "error");
    pack_packed(&wrapped, packed);
    struct error unread;
    bool is_sound = write_body(reply, format, buffer_bytes(&wrapped), true, &unread) == 0;
    reply->status = is_sound ? status_of(packed) : MHD_HTTP_INTERNAL_SERVER_ERROR;
    if (reply->status == MHD_HTTP_TOO_MANY_REQUESTS || reply->status == MHD_HTTP_SERVICE_UNAVAILABLE)
        reply->headers = try_later;
    buffer_free(&wrapped);
}

void reply_error(struct reply *reply, enum reply_format format, const struct error *error) {
    struct buffer packed = {0};
    error_pack(&packed, error, 0);
    reply_packed_error(reply, format, buffer_bytes(&packed));
    buffer_free(&packed);
}
