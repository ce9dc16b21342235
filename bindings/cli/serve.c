#include "cli/serve.h"

#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

#include "api/answer.h"
#include "api/http/listen.h"
#include "api/stomp/server.h"
#include "api/tokens.h"
#include "cli/output.h"
#include "cli/serve_config.h"
#include "cli/serve_token.h"
#include "cli/serve_watch.h"
#include "stemma.h"

const struct command serve_command = {
    .name = "serve",
    .operands = "[PATH]",
    .help =
        "Serve every operation over HTTP, after deploying PATH if it is given. Clients need STEMMA_TOKEN,\n"
        "or if that is not set, the token that it makes in its data folder. SIGTERM stops it cleanly.",
    .example = "stemma serve examples/orders --watch",
    .flags =
        (const struct flag[]){
            FLAG_DATA("Keep the store in this folder; by default ./stemma-data."),
            FLAG_STORE,
            {"node", "NAME", "Its name in a cluster; by default the machine's, and the port."},
            {"listen", "HOST:PORT", "Listen here; by default on 127.0.0.1:7420."},
            {"stomp", "HOST:PORT", "Serve queues and topics over STOMP too, with a token as the passcode."},
            {"plaintext", NULL, "Allow an address beyond loopback, although the config has no `tls`."},
            FLAG_CONFIG,
            FLAG_DATABASE,
            {"watch", NULL, "Deploy PATH again whenever it is saved."},
            {"log-level", "LEVEL",
             "debug, info (the default), warn or error. At debug each request is logged."},
            {"log-format", "FORMAT", "json, or text, which is the default on a terminal."},
            FLAG_WORKERS,
            FLAG_VERIFY_REPLAY,
            FLAG_LIMIT,
            {0}},
};

enum { STORE_CHECK_MS = 250, SPARE_FILES = 256, REJOIN_PAUSE_S = 1 };

static const int stop_signals[] = {SIGTERM, SIGINT};

struct serve {
    struct serve_config config;
    struct node *node;
    char *token;
    struct addrinfo *address, *stomp_address;
    struct identity *identity; /* NULL without TLS. */
    struct server *server;
    struct stomp *stomp;
    struct serve_watch watch;
    uv_loop_t loop;
    uv_signal_t signals[COUNT_OF(stop_signals)], hang_up;
    uv_timer_t store_check;
    bool has_served, store_is_away, signalled;
    bool rejoins; /* The other nodes have taken this one for dead, so it starts afresh. */
};

/* A further signal then ends the process at once, which loses nothing either. */
static void close_signals(struct serve *serve) {
    if (uv_is_closing((uv_handle_t *)serve->signals)) return;
    for (size_t i = 0; i < COUNT_OF(serve->signals); i++) uv_close((uv_handle_t *)&serve->signals[i], NULL);
}

/* A signal is still heard, so that a node does not join again after it. */
static void stop(struct serve *serve) {
    if (uv_is_closing((uv_handle_t *)&serve->store_check)) return;
    uv_close((uv_handle_t *)&serve->store_check, NULL);
    for (size_t i = 0; i < COUNT_OF(serve->signals); i++) uv_unref((uv_handle_t *)&serve->signals[i]);
    if (serve->identity) uv_close((uv_handle_t *)&serve->hang_up, NULL);
    serve_log_say(&serve->config.log, LOG_INFO, "stopping", NO_BYTES);
    server_stop(serve->server);
    if (serve->stomp) stomp_stop(serve->stomp);
    serve_watch_stop(&serve->watch);
}

static void on_signal(uv_signal_t *handle, int number) {
    (void)number;
    ((struct serve *)handle->loop->data)->signalled = true;
    close_signals(handle->loop->data);
    stop(handle->loop->data);
}

/* Files that are wrong, or half written, change nothing. */
static void on_hang_up(uv_signal_t *handle, int number) {
    (void)number;
    struct serve *serve = handle->loop->data;
    struct identity *old = serve->identity;
    const struct serve_log *log = &serve->config.log;
    struct error error;
    if (identity_load(&serve->config.tls, &serve->identity, &error)) {
        serve_log_say_with(log, LOG_ERROR, "kept the old certificate", "cause", error.message);
        return;
    }
    identity_release(old);
    serve_log_say_with(log, LOG_INFO, "reloaded the certificate", "expires", serve->identity->expires);
}

static void on_store_check(uv_timer_t *timer) {
    struct serve *serve = timer->loop->data;
    struct error error;
    if (node_check_store(serve->node, &error)) {
        stop(serve);
        return;
    }
    bool is_away = engine_check_store(serve->node->engine, &error);
    if (is_away && !serve->store_is_away)
        serve_log_say_with(&serve->config.log, LOG_ERROR, "the store is away", "cause", error.message);
    if (!is_away && serve->store_is_away)
        serve_log_say(&serve->config.log, LOG_INFO, "the store is back", NO_BYTES);
    serve->store_is_away = is_away;
}

/* Or a flood of connections would leave the store no file to open. */
static void fit_connections(size_t *connections, size_t servers) {
    struct rlimit files = {0};
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = MIN(files.rlim_max, MAX(files.rlim_cur, servers * *connections + SPARE_FILES));
    setrlimit(RLIMIT_NOFILE, &files);
    *connections = MIN(*connections, (MAX(files.rlim_cur, SPARE_FILES + 8) - SPARE_FILES) / servers);
}

static void announce(const struct serve *serve, const struct listening *listening,
                     const struct listening *stomp) {
    struct buffer url = {0}, fields = {0};
    buffer_printf(&url, "%s://%s", serve->identity ? "https" : "http", listening->address);
    pack_map(&fields, 4U + (serve->stomp != NULL) + (serve->identity != NULL));
    if (serve->identity) answer_put_text(&fields, "certificate_expires", bytes_of(serve->identity->expires));
    if (serve->stomp) answer_put_text(&fields, "stomp", bytes_of(stomp->address));
    answer_put_text(&fields, "url", buffer_bytes(&url));
    answer_put_text(&fields, "node", bytes_of(engine_name(serve->node->engine)));
    answer_put_text(&fields, "data", bytes_of(serve->config.settings.data));
    answer_put_integer(&fields, "connections", (int64_t)serve->config.http.connections);
    serve_log_say(&serve->config.log, LOG_INFO, "listening", buffer_bytes(&fields));
    buffer_free(&fields);
    buffer_free(&url);
}

static int deploy_first(struct serve *serve) {
    struct buffer answer = {0};
    int status = EXIT_SUCCESS;
    if (serve->watch.path && !serve_watch_deploy(&serve->watch, &answer)) {
        output_packed_error(buffer_bytes(&answer));
        status = answer_has_code(buffer_bytes(&answer), STEMMA_UNAVAILABLE) ? EXIT_FAILURE : EXIT_USAGE;
    }
    buffer_free(&answer);
    return status;
}

static int fail(const struct error *error) {
    output_error(error);
    return error->code == STEMMA_BAD_VALUE ? EXIT_USAGE : EXIT_FAILURE;
}

/* So that a port that the system has chosen stays the same, should it rejoin. */
static int listen_at(struct addrinfo *address, struct listening *listening, struct error *error) {
    int rc = listen_open(address, listening, error);
    if (rc == 0) getsockname(listening->socket, address->ai_addr, &address->ai_addrlen);
    return rc;
}

static int run_loop(struct serve *serve) {
    struct listening listening, stomp = {0};
    struct error error;
    if (listen_at(serve->address, &listening, &error) ||
        (serve->stomp_address && listen_at(serve->stomp_address, &stomp, &error)))
        return fail(&error);
    int status = serve->has_served ? EXIT_SUCCESS : deploy_first(serve); /* Later versions may have come. */
    serve->has_served = true;
    if (status) return status;
    if (server_open(&serve->loop, serve->node, listening.socket, &serve->config.http, &serve->server, &error))
        return fail(&error);
    if (serve->stomp_address)
        serve->stomp = stomp_open(&serve->loop, serve->node, stomp.socket, &serve->config.http);
    for (size_t i = 0; i < COUNT_OF(stop_signals); i++) {
        uv_signal_init(&serve->loop, &serve->signals[i]);
        uv_signal_start(&serve->signals[i], on_signal, stop_signals[i]);
    }
    if (serve->identity) {
        uv_signal_init(&serve->loop, &serve->hang_up);
        uv_signal_start(&serve->hang_up, on_hang_up, SIGHUP);
    }
    uv_timer_init(&serve->loop, &serve->store_check);
    uv_timer_start(&serve->store_check, on_store_check, STORE_CHECK_MS, STORE_CHECK_MS);
    if (serve->config.watch) serve_watch_start(&serve->watch, &serve->loop);
    node_start(serve->node);
    bool is_locked_out =
        !serve->config.http.token.size && tokens_enrol(serve->node, bytes_of(serve->token), &error);
    if (is_locked_out) stop(serve);
    if (!is_locked_out) announce(serve, &listening, &stomp);
    uv_run(&serve->loop, UV_RUN_DEFAULT);
    close_signals(serve);
    uv_run(&serve->loop, UV_RUN_DEFAULT);
    server_free(serve->server);
    if (is_locked_out) return fail(&error);
    if (node_check_store(serve->node, &error) == 0) return EXIT_SUCCESS;
    bool was_buried = engine_was_buried(serve->node->engine);
    if (was_buried && serve->signalled) return EXIT_SUCCESS; /* The others have all that it had. */
    serve->rejoins = was_buried;
    serve_log_say_with(&serve->config.log, LOG_ERROR,
                       serve->rejoins ? "joining again" : "the store has failed", "cause", error.message);
    return EXIT_FAILURE;
}

static int run_node(struct serve *serve, const char *path) {
    struct serve_config *config = &serve->config;
    struct error error;
    serve->rejoins = serve->store_is_away = false;
    if (node_open(&config->settings, stemma_lua(), (struct listener){serve_log_hear, &config->log},
                  &serve->node, &error)) {
        serve->rejoins = serve->has_served && error.code == STEMMA_UNAVAILABLE;
        if (serve->rejoins) sleep(REJOIN_PAUSE_S);
        return fail(&error);
    }
    serve->watch = (struct serve_watch){.node = serve->node, .log = &config->log, .path = path};
    if (config->log.level == LOG_DEBUG) config->http.on_request = serve_log_request;
    config->http.context = &config->log;
    int status = serve_token_find(serve->node, &serve->token, &config->http.token, &error) ? fail(&error)
                                                                                           : EXIT_SUCCESS;
    if (status == EXIT_SUCCESS) status = run_loop(serve);
    node_close(serve->node);
    stomp_free(serve->stomp);
    serve->stomp = NULL;
    g_free(serve->token);
    return status;
}

static int resolve(struct serve *serve, struct error *error) {
    struct serve_config *config = &serve->config;
    if (*config->tls.key && identity_load(&config->tls, &serve->identity, error))
        return error_prefix(error, "tls");
    if (serve->identity) config->http.tls = &serve->identity;
    bool anywhere = serve->identity || config->plaintext;
    if (listen_resolve(config->listen, anywhere, &serve->address, error))
        return error_prefix(error, "listen");
    if (*config->stomp && listen_resolve(config->stomp, anywhere, &serve->stomp_address, error))
        return error_prefix(error, "stomp");
    return 0;
}

static int run_resolved(struct serve *serve, const char *path) {
    fit_connections(&serve->config.http.connections, serve->stomp_address ? 2 : 1);
    setenv("UV_THREADPOOL_SIZE", "16", 0); /* With libuv's four, a few upgrades would hold up every list. */
    if (uv_loop_init(&serve->loop)) memory_exhausted();
    serve->loop.data = serve;
    int status = run_node(serve, path);
    while (serve->rejoins) status = run_node(serve, path);
    uv_loop_close(&serve->loop);
    return status;
}

int serve_main(int argc, char **argv) {
    struct command_line line;
    int status = options_parse(&serve_command, argc, argv, &line);
    if (status != OPTIONS_GO_ON) return status;
    struct serve serve = {0};
    struct error error;
    bool is_ready = !serve_config_read(&serve.config, &line, &error) && !resolve(&serve, &error);
    status = is_ready ? run_resolved(&serve, line.operands[0]) : fail(&error);
    identity_release(serve.identity);
    if (serve.address) freeaddrinfo(serve.address);
    if (serve.stomp_address) freeaddrinfo(serve.stomp_address);
    return status;
}
