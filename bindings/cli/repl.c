#include "cli/repl.h"

#include <unistd.h>

#include "cli/interrupt.h"
#include "cli/manual.h"
#include "cli/output.h"
#include "cli/program.h"
#include "cli/progress.h"
#include "cli/prompt.h"
#include "cli/serve_config.h"
#include "host/client.h"
#include "host/kit.h"

const struct command repl_command = {
    .name = "repl",
    .operands = "[PATH]",
    .help =
        "A Lua prompt with the operations as functions: on the running server or, given a file or folder,\n"
        "on a node of its own, where `deploy()` deploys that again. It also reads a pipe, and then exits\n"
        "with 1 if any of the input raised an error.",
    .example = "stemma repl examples/orders",
    .flags =
        (const struct flag[]){
            FLAG_URL,
            FLAG_CA_FILE,
            FLAG_DATA("With PATH, keep the store here; without, the server's token is here."),
            {"virtual-time", NULL, "Move the clock only in `advance`, and to answer a wait."},
            FLAG_CONFIG,
            FLAG_DATABASE,
            FLAG_VERIFY_REPLAY,
            FLAG_WORKERS,
            FLAG_SEED,
            FLAG_LIMIT,
            {0}},
};

struct repl {
    struct prompt prompt;
    struct progress progress;
    struct node *node; /* NULL on a server. */
    bool on_terminal;
};

static void hear(void *context, const struct notice *notice, struct bytes entry) {
    (void)context, (void)notice;
    struct buffer text = {0};
    render_packed(&text, render_log, entry);
    editor_interject(&text);
}

static int refuse(const struct error *error, int status) {
    output_error(error);
    return status;
}

static int open_node(struct repl *repl, const struct command_line *line) {
    struct settings settings = SETTINGS_DEFAULT;
    struct error error;
    if (options_value(line, "url") || options_value(line, "ca-file"))
        return refuse(&(struct error){STEMMA_BAD_VALUE, "give either PATH or --url and its --ca-file"},
                      EXIT_USAGE);
    if (serve_config_read_node(&settings, line, &error)) return refuse(&error, EXIT_USAGE);
    struct kit *kit = kit_push(repl->prompt.L);
    if (kit_open(kit, &settings, (struct listener){hear, NULL}, &error)) return refuse(&error, EXIT_FAILURE);
    repl->node = kit->local.node;
    repl->prompt.program = line->operands[0];
    repl->prompt.follows = repl->on_terminal && !settings.virtual_time;
    struct buffer deployed = {0};
    int status = program_deploy(&kit->local.endpoint, line->operands[0], &deployed);
    if (status == EXIT_SUCCESS && repl->on_terminal) output_rendered(render_deploy, buffer_bytes(&deployed));
    buffer_free(&deployed);
    return status == EXIT_SUCCESS && local_start_settling(&kit->local, &error) ? refuse(&error, EXIT_FAILURE)
                                                                               : status;
}

static int open_client(struct repl *repl, const struct command_line *line) {
    struct error error;
    for (size_t i = 0; i < line->given_count; i++) {
        const char *name = line->given[i].flag->name;
        if (strcmp(name, "url") == 0 || strcmp(name, "ca-file") == 0 || strcmp(name, "data") == 0) continue;
        error_set(&error, STEMMA_BAD_VALUE, "--%s is for a node of the REPL's own: give PATH too", name);
        return refuse(&error, EXIT_USAGE);
    }
    struct remote_address address = manual_address(line);
    struct client *client = client_push(repl->prompt.L);
    if (client_open(client, &address, &error)) return refuse(&error, EXIT_FAILURE);
    progress_open(&repl->progress, &client->remote);
    client->handle.endpoint = &repl->progress.endpoint;
    repl->prompt.follows = repl->on_terminal;
    if (repl->on_terminal) printf("On the server at %s.\n", client->remote.url);
    return EXIT_SUCCESS;
}

static int read_terminal(struct repl *repl) {
    struct buffer input = {0};
    editor_open(prompt_complete, &repl->prompt);
    interrupt_catch(repl->node);
    printf("Stemma %s. `help` lists the operations; Ctrl-D leaves.\n", STEMMA_VERSION);
    for (enum prompt_outcome outcome = PROMPT_DONE; outcome != PROMPT_LEAVE; interrupt_clear()) {
        if (outcome != PROMPT_UNFINISHED) input.size = 0;
        enum editor_outcome got = editor_read(input.size ? "   ...> " : "stemma> ", &input);
        if (got == EDITOR_END) break;
        outcome =
            got == EDITOR_LINE ? prompt_evaluate(&repl->prompt, buffer_bytes(&input), false) : PROMPT_DONE;
        if (outcome != PROMPT_UNFINISHED) editor_remember(buffer_bytes(&input));
    }
    interrupt_release();
    editor_close();
    buffer_free(&input);
    return EXIT_SUCCESS;
}

static int read_pipe(struct repl *repl) {
    const struct bytes order_mark = BYTES("\xef\xbb\xbf");
    struct buffer input = {0};
    char *line = NULL;
    size_t capacity = 0;
    bool failed = false;
    for (ssize_t size; (size = getline(&line, &capacity, stdin)) >= 0 || input.size;) {
        size_t skipped = size > 0 && !input.size && strncmp(line, order_mark.data, order_mark.size) == 0
                             ? order_mark.size
                             : 0;
        if (size > 0) buffer_append(&input, line + skipped, (size_t)size - skipped);
        enum prompt_outcome outcome = prompt_evaluate(&repl->prompt, buffer_bytes(&input), size < 0);
        if (outcome == PROMPT_LEAVE) break;
        failed |= outcome == PROMPT_FAILED;
        if (outcome != PROMPT_UNFINISHED) input.size = 0;
    }
    free(line);
    buffer_free(&input);
    return failed || fflush(stdout) != 0 || ferror(stdout) ? EXIT_FAILURE : EXIT_SUCCESS;
}

int repl_main(int argc, char **argv) {
    struct command_line line;
    int status = options_parse(&repl_command, argc, argv, &line);
    if (status != OPTIONS_GO_ON) return status;
    struct repl repl = {.on_terminal = isatty(STDIN_FILENO) && isatty(STDOUT_FILENO)};
    prompt_open(&repl.prompt);
    status = line.operands[0] ? open_node(&repl, &line) : open_client(&repl, &line);
    if (status == EXIT_SUCCESS) {
        prompt_adopt(&repl.prompt);
        status = repl.on_terminal ? read_terminal(&repl) : read_pipe(&repl);
    }
    prompt_close(&repl.prompt);
    return status;
}
