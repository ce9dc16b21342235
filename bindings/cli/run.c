#include "cli/run.h"

#include "api/answer.h"
#include "base/check.h"
#include "base/json.h"
#include "base/path.h"
#include "cli/output.h"
#include "cli/payload.h"
#include "cli/program.h"
#include "cli/serve_config.h"
#include "host/local.h"

const struct command run_command = {
    .name = "run",
    .operands = "PATH [PROCESS [INPUT]]",
    .help =
        "Deploy a file or folder, start /PROCESS (by default /main) with INPUT, which is JSON, and print\n"
        "its result as JSON. Logs go to stderr. Exits with 2 for a wrong call or script, and with 1 if it\n"
        "fails, if any instance stalls, or if nothing can ever happen again.",
    .example = "stemma run examples/orders --data orders-data",
    .flags =
        (const struct flag[]){
            FLAG_DATA("Keep the store in this folder, and go on from what it holds."),
            FLAG_STORE,
            {"nodes", "N", "With --store: try it on a cluster of this many nodes, all in this process."},
            {"anywhere", NULL, "Spawn every child with place = \"anywhere\"."},
            FLAG_CONFIG,
            FLAG_DATABASE,
            FLAG_VIRTUAL_TIME,
            FLAG_VERIFY_REPLAY,
            FLAG_WORKERS,
            FLAG_SEED,
            FLAG_LIMIT,
            {0}},
};

struct run {
    struct local local;
    struct buffer root, input, answer;
    pthread_mutex_t lock;
    struct buffer stalled; /* The path of the first instance to stall. Under the lock. */
};

static void note_stall(struct run *run, struct bytes path) {
    pthread_mutex_lock(&run->lock);
    if (run->stalled.size == 0) buffer_add(&run->stalled, path);
    pthread_mutex_unlock(&run->lock);
    node_interrupt(run->local.node, &(struct error){STEMMA_FAILED, "an instance has stalled"});
}

static bool has_stalled(struct run *run) {
    pthread_mutex_lock(&run->lock);
    bool stalled = run->stalled.size > 0;
    pthread_mutex_unlock(&run->lock);
    return stalled;
}

static void hear(void *context, const struct notice *notice, struct bytes entry) {
    output_log(NULL, notice, entry);
    if (notice->kind == NOTICE_STALLED) note_stall(context, notice->path);
}

static void on_stalled_row(void *context, const struct row *row) { note_stall(context, row->path); }

static int read_call(struct run *run, const struct command_line *line, const struct limits *limits,
                     struct error *error) {
    const char *process = line->operands[1] ? line->operands[1] : "main", *input = line->operands[2];
    struct buffer path = {0};
    buffer_printf(&path, "%s%s", process[0] == '/' ? "" : "/", process);
    int rc = path_parse(buffer_bytes(&path), LIMITS_PATH_BYTES, &run->root, error);
    buffer_free(&path);
    if (rc == 0 && path_parent(buffer_bytes(&run->root)).size)
        rc = error_set(error, STEMMA_BAD_VALUE, "%.*s is no root", BYTES_ARGS(run->root));
    if (rc) return error_prefix(error, "PROCESS");
    if (input && payload_read(input, limits->message_levels, &run->input, error))
        return error_prefix(error, "INPUT");
    if (run->input.size <= limits->message_bytes) return 0;
    return error_set(error, STEMMA_LIMIT, "INPUT is larger than the limit of %zu bytes",
                     limits->message_bytes);
}

/* `answer` is that of the deploy. */
static int check_process(struct run *run, struct error *error) {
    struct tree deployed;
    int rc = tree_parse(&deployed, buffer_bytes(&run->answer), ANSWER_LEVELS, error);
    if (rc) return rc;
    msgpack_object_array rows = answer_list(&deployed.root);
    char **names = memory_alloc(rows.size * sizeof *names);
    for (uint32_t i = 0; i < rows.size; i++) names[i] = bytes_copy(answer_text(&rows.ptr[i], "process"));
    msgpack_object wanted = tree_of_text(path_process(buffer_bytes(&run->root)));
    size_t index;
    rc = check_choice(&wanted, "process", (const void *)names, rows.size, sizeof *names, &index, error);
    if (rc) error->code = STEMMA_NOT_FOUND;
    for (uint32_t i = 0; i < rows.size; i++) free(names[i]);
    free((void *)names);
    tree_free(&deployed);
    return rc;
}

/* Sets `exists` if an earlier run started the root. What stalled in that run is stalled still. */
static int look_back(struct run *run, bool *exists, struct error *error) {
    struct node *node = run->local.node;
    struct tree waits;
    run->answer.size = 0;
    int rc = operation_ask(node, ASK_WAITS, buffer_bytes(&run->root), &run->answer, &waits, error);
    *exists = rc == 0;
    if (rc == 0) tree_free(&waits);
    if (rc && rc != STEMMA_NOT_FOUND) return rc;
    struct row_filter stalled = {
        .top = NO_BYTES, .process = NO_BYTES, .after = NO_BYTES, .statuses = 1 << STATUS_STALLED, .limit = 1};
    return engine_list(node->engine, &stalled, on_stalled_row, run, error);
}

static bool await_root(struct run *run, bool exists) {
    struct endpoint *endpoint = &run->local.endpoint;
    struct buffer arguments = {0};
    pack_map(&arguments, exists ? 1 : 3);
    answer_put_text(&arguments, exists ? "path" : "what", buffer_bytes(&run->root));
    if (!exists) {
        pack_text(&arguments, "input");
        pack_packed(&arguments, buffer_bytes(&run->input));
        pack_text(&arguments, "wait");
        pack_true(&arguments);
    }
    run->answer.size = 0;
    bool ok = endpoint->perform(endpoint, operation_find(bytes_of(exists ? "result" : "start")),
                                buffer_bytes(&arguments), &run->answer);
    buffer_free(&arguments);
    return ok;
}

static int explain(struct run *run, struct bytes path, const char *trouble) {
    struct buffer text = {0};
    buffer_printf(&text, "stemma: %s\n", trouble);
    bool ok = program_perform(&run->local.endpoint, "why", "path", path, &run->answer);
    render_packed(&text, ok ? render_why : render_error, buffer_bytes(&run->answer));
    output_aside(&text);
    return EXIT_FAILURE;
}

static int run_root(struct run *run, const char *path) {
    int status = program_deploy(&run->local.endpoint, path, &run->answer);
    if (status) return status;
    struct error error;
    if (check_process(run, &error)) {
        output_error(&error);
        return EXIT_USAGE;
    }
    node_start(run->local.node);
    upgrader_stop(run->local.node); /* An automatic upgrade may mend what stalled in an earlier run. */
    bool exists;
    if (look_back(run, &exists, &error)) {
        output_error(&error);
        return EXIT_FAILURE;
    }
    bool ok = await_root(run, exists);
    if (has_stalled(run))
        return explain(run, buffer_bytes(&run->stalled), "stalled: a bug has stopped an instance");
    if (ok) return output_json(buffer_bytes(&run->answer), JSON_EXACT);
    if (answer_has_code(buffer_bytes(&run->answer), STEMMA_STUCK))
        return explain(run, buffer_bytes(&run->root), "stuck: nothing can ever happen again");
    output_packed_error(buffer_bytes(&run->answer));
    return EXIT_FAILURE;
}

int run_main(int argc, char **argv) {
    struct command_line line;
    int status = options_parse(&run_command, argc, argv, &line);
    if (status != OPTIONS_GO_ON) return status;
    struct run run = {.lock = PTHREAD_MUTEX_INITIALIZER};
    struct settings settings = SETTINGS_DEFAULT;
    struct error error;
    if (serve_config_read_node(&settings, &line, &error) ||
        read_call(&run, &line, &settings.limits, &error)) {
        output_error(&error);
        status = EXIT_USAGE;
    } else if (local_open(&run.local, &settings, (struct listener){hear, &run}, &error)) {
        output_error(&error);
        status = EXIT_FAILURE;
    } else {
        status = run_root(&run, line.operands[0]);
        node_close(run.local.node);
    }
    buffer_free(&run.root);
    buffer_free(&run.input);
    buffer_free(&run.answer);
    buffer_free(&run.stalled);
    return status;
}
