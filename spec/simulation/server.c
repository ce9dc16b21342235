#include "server.h"

#include "base/pack.h"
#include "behaviour/behaviour.h"
#include "trace.h"

enum { LOOK_US = 200 * MS };

struct buffer server_logs;
size_t server_log_count;

void server_log(struct bytes entry) {
    trace(entry, "logs");
    buffer_add(&server_logs, entry);
    server_log_count++;
}

static void hear(void *context, const struct notice *notice, struct bytes entry) {
    (void)context, (void)notice;
    server_log(entry);
}

static void *serve(void *context) {
    struct server *server = context;
    struct error error = {.message = "it was told to"};
    if (node_open(&server->settings, &behaviour_lua, (struct listener){.hear = hear}, &server->node,
                  &error) == 0) {
        node_start(server->node);
        server->listens = true;
        trace(NO_BYTES, "listens");
        while (!server->stops && node_check_store(server->node, &error) == 0)
            sim_wait(server, sim_now_us() + LOOK_US, false);
        server->listens = false;
        server->node->stopping = true;
        while (server->running) sim_sleep(LOOK_US);
        node_close(server->node);
        if (server->unanswered) sim_fail("a node has closed with a request unanswered");
    }
    trace(NO_BYTES, "exits: %s", error.message);
    sim_kill(&server->host);
    return NULL;
}

struct server *server_start(unsigned number, const struct settings *settings) {
    struct server *server = memory_alloc(sizeof *server);
    *server = (struct server){.host.number = number, .settings = *settings};
    sim_spawn(&server->host, serve, server);
    return server;
}

void server_stop(struct server *server) {
    server->stops = true;
    sim_wake(server, true);
}

/* It is never freed, so that a second answer finds it. */
struct exchange {
    struct server *server;
    const struct operation *operation;
    struct caller caller;
    struct bytes arguments;
    unsigned number;
    bool answered, ok;
    struct buffer answer;
};

static void on_answer(void *context, bool ok, struct bytes value) {
    struct exchange *exchange = context;
    if (exchange->answered) sim_fail("request %u is answered twice", exchange->number);
    trace(value, "%s %u", ok ? "answers" : "refuses", exchange->number);
    exchange->server->unanswered--;
    exchange->answered = true;
    exchange->ok = ok;
    pack_packed(&exchange->answer, value);
    sim_wake(exchange, true);
}

static void *handle(void *context) {
    struct exchange *exchange = context;
    struct server *server = exchange->server;
    operation_begin(server->node, exchange->operation, &exchange->caller, exchange->arguments, on_answer,
                    exchange);
    server->running--;
    return NULL;
}

static bool refuse(struct buffer *out) {
    error_pack(out, &(struct error){STEMMA_UNAVAILABLE, "there is no connection"}, 0);
    return false;
}

bool server_perform(struct server *server, const struct operation *operation, struct bytes key,
                    struct bytes arguments, struct buffer *out) {
    static unsigned count;
    if (!server->listens || server->host.dead) return refuse(out);
    struct exchange *exchange = memory_alloc(sizeof *exchange);
    *exchange = (struct exchange){.server = server,
                                  .operation = operation,
                                  .caller.key = bytes_own(key),
                                  .arguments = bytes_own(arguments),
                                  .number = ++count};
    trace(strcmp(operation->name, "deploy") != 0 ? arguments : NO_BYTES, "asks node %u, as %u: %s",
          server->host.number, exchange->number, operation->name);
    server->running++;
    server->unanswered++;
    sim_spawn(&server->host, handle, exchange);
    while (!exchange->answered && !server->host.dead) sim_wait(exchange, sim_now_us() + LOOK_US, false);
    if (!exchange->answered) return refuse(out);
    buffer_add(out, buffer_bytes(&exchange->answer));
    return exchange->ok;
}
