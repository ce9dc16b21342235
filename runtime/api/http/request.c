/* Reads a request, refusing as early as it can, and sends the reply. */
#include <glib.h>

#include "api/http/parts.h"
#include "api/tokens.h"
#include "base/quote.h"

enum { BODY_SLACK_BYTES = 64 << 10, MOST_DEPLOY_BYTES = 64 << 20 };

struct head {
    struct bytes authorization, type, accept, key;
    uint64_t length;
    bool chunked;
};

static bool is_named(struct bytes name, struct bytes wanted) {
    return name.size == wanted.size && g_ascii_strncasecmp(name.data, wanted.data, name.size) == 0;
}

static enum MHD_Result take_header(void *context, enum MHD_ValueKind kind, const char *key, size_t key_size,
                                   const char *data, size_t size) {
    (void)kind;
    struct head *head = context;
    struct bytes name = {key, key_size}, value = {data, size};
    if (is_named(name, BYTES(MHD_HTTP_HEADER_AUTHORIZATION))) head->authorization = value;
    if (is_named(name, BYTES(MHD_HTTP_HEADER_CONTENT_TYPE))) head->type = value;
    if (is_named(name, BYTES(MHD_HTTP_HEADER_ACCEPT))) head->accept = value;
    if (is_named(name, BYTES("Idempotency-Key"))) head->key = value;
    if (is_named(name, BYTES(MHD_HTTP_HEADER_CONTENT_LENGTH))) head->length = strtoull(data, NULL, 10);
    if (is_named(name, BYTES(MHD_HTTP_HEADER_TRANSFER_ENCODING))) head->chunked = true;
    return MHD_YES;
}

/* MessagePack also goes by "application/x-msgpack" and "application/vnd.msgpack". */
static bool mentions(struct bytes types, const char *word) {
    return types.size && strcasestr(types.data, word);
}

static void refuse(struct connection *connection, const struct error *error) {
    reply_error(&connection->reply, connection->request.format, error);
    connection->request.refused = true;
}

/* For what has no code of its own. */
static void refuse_as(struct connection *connection, unsigned status, const char *const *headers,
                      const struct error *error) {
    refuse(connection, error);
    connection->reply.status = status;
    connection->reply.headers = headers;
}

static struct bytes bearer_of(struct bytes header) {
    const struct bytes scheme = BYTES("Bearer ");
    if (header.size < scheme.size || g_ascii_strncasecmp(header.data, scheme.data, scheme.size))
        return NO_BYTES;
    const char *first = header.data + scheme.size, *end = header.data + header.size;
    while (first < end && *first == ' ') first++;
    while (first < end && g_ascii_isspace(end[-1])) end--;
    return (struct bytes){first, (size_t)(end - first)};
}

static bool authenticate(struct connection *connection, const struct head *head) {
    static const char *const challenge[] = {MHD_HTTP_HEADER_WWW_AUTHENTICATE, "Bearer", NULL};
    struct server *server = connection->server;
    struct bytes secret = bearer_of(head->authorization);
    const struct grant *grant = tokens_admit(server->node->tokens, server->options.token, secret);
    connection->request.caller = (struct caller){.grant = grant, .secret = secret, .key = head->key};
    connection->known = grant != NULL;
    if (grant) return true;
    struct error error;
    error_set(&error, STEMMA_REFUSED,
              secret.size ? "the token is wrong, or was revoked"
                          : "a token is missing; send \"Authorization: Bearer TOKEN\"");
    refuse_as(connection, MHD_HTTP_UNAUTHORIZED, challenge, &error);
    return false;
}

static bool check_method(struct connection *connection, bool reads, bool posts) {
    static const char *const allowed[][3] = {{MHD_HTTP_HEADER_ALLOW, "POST"},
                                             {MHD_HTTP_HEADER_ALLOW, "GET, HEAD"},
                                             {MHD_HTTP_HEADER_ALLOW, "GET, HEAD, POST"}};
    const char *method = connection->request.method, *const *headers = allowed[reads ? 1 + posts : 0];
    if (posts && strcmp(method, "POST") == 0) return true;
    if (reads && (strcmp(method, "GET") == 0 || strcmp(method, "HEAD") == 0)) return true;
    struct error error;
    error_set(&error, STEMMA_BAD_VALUE, "this takes %s, and not %s", headers[1],
              quote_text(bytes_of(method)).text);
    refuse_as(connection, MHD_HTTP_METHOD_NOT_ALLOWED, headers, &error);
    return false;
}

static enum MHD_Result take_query(void *context, enum MHD_ValueKind kind, const char *key, size_t key_size,
                                  const char *data, size_t size) {
    (void)kind;
    struct connection *connection = context;
    struct error error;
    if (route_add_query(&connection->route, (struct bytes){key, key_size}, (struct bytes){data, size},
                        &connection->server->node->settings.limits, &error) == 0)
        return MHD_YES;
    refuse(connection, &error);
    return MHD_NO;
}

static int refuse_size(size_t most_bytes, struct error *error) {
    return error_set(error, STEMMA_LIMIT, "the body is larger than the %zu bytes that it may have",
                     most_bytes);
}

static int begin_operation(struct connection *connection, const struct head *head, struct error *error) {
    struct request *request = &connection->request;
    const struct bytes prefix = BYTES(ROUTE_PREFIX);
    if (strncmp(request->path, prefix.data, prefix.size) != 0)
        return error_set(error, STEMMA_NOT_FOUND,
                         "there is nothing at %s; operations are under " ROUTE_PREFIX,
                         quote_text(bytes_of(request->path)).text);
    if (route_begin(&connection->route, bytes_of(request->path + prefix.size), error))
        return (int)error->code;
    const struct operation *operation = connection->route.operation;
    if (!check_method(connection, operation->method == HTTP_GET, true)) return 0;
    if (grant_check_operation(request->caller.grant, operation, error))
        return error_prefix(error, "%s", operation->name);
    if (head->key.data && head->key.size == 0)
        return error_set(error, STEMMA_BAD_VALUE, "the Idempotency-Key is empty");
    const struct parameter *body = route_body(operation);
    if (body && body->type == ARG_VALUE)
        request->most_bytes += connection->server->node->settings.limits.message_bytes;
    if (body && body->type == ARG_FILES) request->most_bytes = MOST_DEPLOY_BYTES;
    MHD_get_connection_values_n(connection->handle, MHD_GET_ARGUMENT_KIND, take_query, connection);
    return 0;
}

static int begin_page(struct connection *connection, struct error *error) {
    const struct request *request = &connection->request;
    if (!check_method(connection, true, false)) return 0;
    if (request->page->access != PAGE_WHOLE || !grant_is_narrow(request->caller.grant)) return 0;
    return error_set(error, STEMMA_REFUSED, "this concerns the whole server, and this token is only for %.*s",
                     BYTES_ARGS(request->caller.grant->prefix));
}

static void begin(struct connection *connection, const struct head *head) {
    struct request *request = &connection->request;
    request->is_msgpack = mentions(head->type, "msgpack");
    if (mentions(head->accept, "msgpack") || (request->is_msgpack && !mentions(head->accept, "json")))
        request->format = REPLY_MSGPACK;
    request->page = page_find(bytes_of(request->path));
    bool is_open = request->page && request->page->access == PAGE_OPEN;
    struct error error;
    int rc = 0;
    if (connection->server->stop_ms)
        rc = error_set(&error, STEMMA_UNAVAILABLE, "the server is stopping");
    else if (is_open || authenticate(connection, head))
        rc = request->page ? begin_page(connection, &error) : begin_operation(connection, head, &error);
    if (!rc && !request->refused && head->length > request->most_bytes)
        rc = refuse_size(request->most_bytes, &error);
    if (rc) refuse(connection, &error);
}

bool request_charge(struct connection *connection, size_t bytes) {
    struct server *server = connection->server;
    size_t others = server->held_bytes - connection->request.charged,
           charge = bytes > SMALL_BYTES ? bytes : 0;
    if (charge && others && others + charge > server->most_held_bytes) return false;
    connection->request.charged = charge;
    server->held_bytes = others + charge;
    return true;
}

/* The library cannot answer in the middle of a body, so one that is refused there is read on, for a while. */
static enum MHD_Result take_body(struct connection *connection, struct bytes piece) {
    struct request *request = &connection->request;
    request->received += piece.size;
    connection_credit(connection, piece.size);
    if (request->refused) return request->received / 8 > request->most_bytes ? MHD_NO : MHD_YES;
    struct error error;
    if (request->received > request->most_bytes) {
        refuse_size(request->most_bytes, &error);
    } else if (!request_charge(connection, request->received)) {
        error_set(&error, STEMMA_FULL, "the server holds too many large bodies just now; try again");
    } else {
        buffer_add(&connection->body, piece);
        return MHD_YES;
    }
    buffer_free(&connection->body);
    request_charge(connection, 0);
    refuse(connection, &error);
    return MHD_YES;
}

static enum MHD_Result send_reply(struct connection *connection) {
    const struct reply *reply = &connection->reply;
    struct MHD_Response *response = memory_checked(
        MHD_create_response_from_buffer(reply->body.size, reply->body.data, MHD_RESPMEM_PERSISTENT));
    MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, reply->type);
    for (const char *const *header = reply->headers; header && *header; header += 2)
        MHD_add_response_header(response, header[0], header[1]);
    if (connection->server->stop_ms) MHD_add_response_header(response, MHD_HTTP_HEADER_CONNECTION, "close");
    connection_enter(connection, STAGE_SENDING);
    enum MHD_Result result = MHD_queue_response(connection->handle, reply->status, response);
    MHD_destroy_response(response);
    return result;
}

/* Called for the head, for each piece of the body, at its end, and once more after a suspension. */
enum MHD_Result request_handle(void *server, struct MHD_Connection *handle, const char *path,
                               const char *method, const char *version, const char *data, size_t *size,
                               void **context) {
    (void)version;
    struct connection *connection = *context;
    if (!connection) {
        *context = connection =
            MHD_get_connection_info(handle, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
        struct request *request = &connection->request;
        *request = (struct request){.method = method,
                                    .path = path,
                                    .began_ms = uv_now(((struct server *)server)->loop),
                                    .most_bytes = BODY_SLACK_BYTES};
        connection->reply = (struct reply){.body = connection->reply.body};
        struct head head = {0};
        MHD_get_connection_values_n(handle, MHD_HEADER_KIND, take_header, &head);
        begin(connection, &head);
        connection_enter(connection, STAGE_READING);
        /* That closes the connection, which is worth it only to be spared a large body. */
        request->cut_short = request->refused && (head.chunked || head.length > SMALL_BYTES);
        return request->cut_short ? send_reply(connection) : MHD_YES;
    }
    if (*size) {
        struct bytes piece = {data, *size};
        *size = 0;
        return take_body(connection, piece);
    }
    if (connection->dropped && connection->stage == STAGE_READING) return MHD_NO;
    bool ready = connection->stage == STAGE_SENDING || connection->request.refused || work_begin(connection);
    return ready ? send_reply(connection) : MHD_YES;
}

static void shrink(struct buffer *buffer) {
    if (buffer->capacity > SMALL_BYTES / 4) buffer_free(buffer);
    buffer->size = 0;
}

void request_end(void *context_of_server, struct MHD_Connection *handle, void **context,
                 enum MHD_RequestTerminationCode code) {
    (void)handle;
    struct server *server = context_of_server;
    struct connection *connection = *context;
    if (!connection) return;
    *context = NULL;
    const struct request *request = &connection->request;
    bool whole = code == MHD_REQUEST_TERMINATED_COMPLETED_OK;
    if (request->cut_short && whole) linger_begin(server, connection->socket);
    if (server->options.on_request && whole)
        server->options.on_request(server->options.context, request->method, request->path,
                                   connection->reply.status,
                                   (int64_t)(uv_now(server->loop) - request->began_ms));
    request_charge(connection, 0);
    shrink(&connection->route.arguments);
    shrink(&connection->body);
    shrink(&connection->answer);
    shrink(&connection->reply.body);
    connection_enter(connection, STAGE_IDLE);
}
