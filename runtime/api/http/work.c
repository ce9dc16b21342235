/* From a whole request to its reply. Most are one ask, made on the loop, whose answer the store's thread
 * hands back. What blocks, or is large, goes through the pool. */
#include "api/answer.h"
#include "api/http/parts.h"
#include "api/metrics.h"

/* On any thread. A commit's answers come in a burst, and only the first has to wake the loop. */
static void on_answer(void *context, bool ok, struct bytes value) {
    struct connection *connection = context;
    struct server *server = connection->server;
    connection->ok = ok;
    buffer_add(&connection->answer, value);
    pthread_mutex_lock(&server->lock);
    connection->next_answered = server->answered;
    server->answered = connection;
    if (!connection->next_answered) uv_async_send(&server->async);
    pthread_mutex_unlock(&server->lock);
}

static void perform(struct connection *connection) {
    struct request *request = &connection->request;
    struct route *route = &connection->route;
    struct node *node = connection->server->node;
    struct error error;
    if (route_end(route, buffer_bytes(&connection->body), request->is_msgpack, &node->settings.limits,
                  &error)) {
        struct buffer packed = {0};
        error_pack(&packed, &error, 0);
        on_answer(connection, false, buffer_bytes(&packed));
        buffer_free(&packed);
        return;
    }
    request->ticket = operation_begin(node, route->operation, &request->caller,
                                      buffer_bytes(&route->arguments), on_answer, connection);
}

static void write_reply(struct connection *connection) {
    const struct request *request = &connection->request;
    struct reply *reply = &connection->reply;
    struct bytes answer = buffer_bytes(&connection->answer);
    if (request->page) {
        reply->status = MHD_HTTP_OK;
        request->page->write(connection->server->node, bytes_of(request->path), reply);
    } else if (connection->ok) {
        reply_value(reply, request->format, answer, connection->route.operation->render != NULL);
    } else if (request->withdrawn && connection->server->node->stopping &&
               answer_has_code(answer, STEMMA_TIMEOUT)) {
        reply_error(
            reply, request->format,
            &(struct error){STEMMA_UNAVAILABLE,
                            "the server stopped before the answer; the request may still take effect"});
    } else {
        reply_packed_error(reply, request->format, answer);
    }
}

static void resume(struct connection *connection) {
    struct request *request = &connection->request;
    /* What only reads can be asked again. Any other answer must go out, since its effect stands. */
    if (!request_charge(connection, connection->reply.body.size) &&
        (request->page || connection->route.operation->method == HTTP_GET)) {
        buffer_free(&connection->reply.body);
        reply_error(
            &connection->reply, request->format,
            &(struct error){STEMMA_FULL, "the server holds too many large answers just now; try again"});
    }
    if (!request->page && connection->route.operation->ask != ASK_EXCHANGE) /* That is not in the table. */
        metrics_record(connection->server->node->metrics, connection->route.operation,
                       connection->reply.status == MHD_HTTP_OK, uv_hrtime() - request->working_since_ns);
    connection_enter(connection, STAGE_SENDING);
    MHD_resume_connection(connection->handle);
    connection->server->due = true;
}

static void write_in_pool(uv_work_t *work) {
    struct connection *connection = CONTAINER_OF(work, struct connection, work);
    write_reply(connection);
    buffer_free(&connection->answer);
}

static void on_written(uv_work_t *work, int status) {
    (void)status;
    resume(CONTAINER_OF(work, struct connection, work));
}

static void write_later(struct connection *connection) {
    connection->request.pooled = true;
    uv_queue_work(connection->server->loop, &connection->work, write_in_pool, on_written);
}

static void arrive(struct connection *connection) {
    if (--connection->request.outstanding) return;
    if (connection->answer.size > HEAVY_BYTES) {
        write_later(connection);
        return;
    }
    write_reply(connection);
    resume(connection);
}

void work_collect(uv_async_t *async) {
    struct server *server = CONTAINER_OF(async, struct server, async);
    pthread_mutex_lock(&server->lock);
    struct connection *answered = server->answered;
    server->answered = NULL;
    pthread_mutex_unlock(&server->lock);
    for (struct connection *next; answered; answered = next) {
        next = answered->next_answered;
        arrive(answered);
    }
}

static void perform_in_pool(uv_work_t *work) { perform(CONTAINER_OF(work, struct connection, work)); }

static void on_performed(uv_work_t *work, int status);

static void perform_later(struct connection *connection) {
    uv_queue_work(connection->server->loop, &connection->work, perform_in_pool, on_performed);
}

static void on_performed(uv_work_t *work, int status) {
    (void)status;
    struct connection *connection = CONTAINER_OF(work, struct connection, work);
    struct server *server = connection->server;
    connection->request.pooled = false;
    /* The engine has its own copy, and the wait may be long. */
    buffer_free(&connection->body);
    buffer_free(&connection->route.arguments);
    request_charge(connection, 0);
    if (connection->request.heavy) {
        ring_remove(&server->heavy, &connection->queued);
        if (server->heavy) perform_later(CONTAINER_OF(server->heavy, struct connection, queued));
    }
    arrive(connection);
}

static void begin_operation(struct connection *connection) {
    struct request *request = &connection->request;
    request->working_since_ns = uv_hrtime();
    request->heavy = connection->body.size > HEAVY_BYTES;
    request->pooled = request->heavy || connection->route.operation->run;
    request->outstanding = 1 + (unsigned)request->pooled;
    /* One at a time: decoding can take many times the body's size. */
    if (request->heavy) ring_append(&connection->server->heavy, &connection->queued);
    if (!request->pooled)
        perform(connection);
    else if (!request->heavy || connection->server->heavy == &connection->queued)
        perform_later(connection);
}

bool work_begin(struct connection *connection) {
    const struct request *request = &connection->request;
    if (request->page && !request->page->blocks) {
        write_reply(connection);
        return true;
    }
    if (!request->page && connection->route.operation->waits && !connection_may_wait(connection->server)) {
        reply_error(
            &connection->reply, request->format,
            &(struct error){STEMMA_FULL, "too many requests are waiting; try again, or raise `connections`"});
        return true;
    }
    connection_enter(connection, STAGE_WORKING);
    MHD_suspend_connection(connection->handle);
    if (request->page)
        write_later(connection);
    else
        begin_operation(connection);
    return false;
}
