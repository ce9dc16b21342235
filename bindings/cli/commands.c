#include "cli/commands.h"

#include "base/text.h"
#include "base/quote.h"
#include "cli/candidates.h"
#include "cli/check.h"
#include "cli/completion.h"
#include "cli/manual.h"
#include "cli/move.h"
#include "cli/new.h"
#include "cli/operate.h"
#include "cli/output.h"
#include "cli/repl.h"
#include "cli/run.h"
#include "cli/serve.h"

static const struct {
    const struct command *command;
    int (*main)(int argc, char **argv);
    const char *summary;
} commands[] = {
    {&new_command, new_main, "Make a project, with a process and its spec."},
    {&run_command, run_main, "Run a program to its end, and print its result."},
    {&serve_command, serve_main, "Serve every operation over HTTP."},
    {&check_command, check_main, "Check a program without running it."},
    {&repl_command, repl_main, "Open a Lua prompt on the server, or on a program."},
    {&completion_command, completion_main, "Print the script that completes commands in bash or zsh."},
};

const struct command *commands_find(const char *name) {
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        if (strcmp(name, commands[i].command->name) == 0) return commands[i].command;
    return NULL;
}

void commands_offer(struct buffer *out, struct bytes typed) {
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        candidates_word(out, typed, bytes_of(commands[i].command->name));
    for (size_t i = 0; i < operation_count; i++) candidates_word(out, typed, bytes_of(operations[i].name));
}

static void add_overview(struct buffer *out) {
    struct buffer cells = {0};
    buffer_printf(&cells, "usage: stemma COMMAND [ARGUMENTS] [OPTIONS]\n\n");
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        buffer_printf(&cells, "  %s\t%s\n", commands[i].command->name, commands[i].summary);
    buffer_printf(&cells, "\nOn a running server:\n");
    manual_add_overview(&cells);
    buffer_printf(&cells, "\n`stemma COMMAND --help` explains one, with an example.\n");
    text_columns(out, buffer_bytes(&cells));
    buffer_free(&cells);
}

static bool is_either(const char *word, const char *name) {
    return strcmp(word + (strncmp(word, "--", 2) == 0 ? 2 : 0), name) == 0;
}

int commands_main(int argc, char **argv) {
    struct buffer text = {0};
    if (argc < 1) {
        add_overview(&text);
        output_aside(&text);
        return EXIT_USAGE;
    }
    if (is_either(argv[0], "version")) {
        buffer_printf(&text, "stemma %s\n", STEMMA_VERSION);
        return output_answer(&text);
    }
    if (is_either(argv[0], "help") || strcmp(argv[0], "-h") == 0) {
        if (argc > 1) return commands_main(2, (char *[]){argv[1], "--help", NULL});
        add_overview(&text);
        return output_answer(&text);
    }
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        if (strcmp(argv[0], commands[i].command->name) == 0) return commands[i].main(argc, argv);
    if (move_is_of_all(argc, argv)) return move_all_main(argc, argv);
    const struct operation *operation = operation_find(bytes_of(argv[0]));
    if (operation) return operate_main(operation, argc, argv);
    if (strcmp(argv[0], "__complete") == 0) return completion_complete(argc, argv);
    struct error error;
    error_set(&error, STEMMA_BAD_VALUE, "unknown command %s; `stemma --help` lists them",
              quote_text(bytes_of(argv[0])).text);
    output_error(&error);
    return EXIT_USAGE;
}
