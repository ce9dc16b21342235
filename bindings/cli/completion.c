#include "cli/completion.h"

#include <glib.h>

#include "base/check.h"
#include "cli/candidates.h"
#include "cli/commands.h"
#include "cli/manual.h"
#include "cli/output.h"

enum { PATIENCE_US = 1000000 };

const struct command completion_command = {
    .name = "completion",
    .operands = "SHELL",
    .help = "Print a script for bash or zsh that completes commands, options, processes and paths.",
    .example = "source <(stemma completion bash)",
};

static const struct {
    const char *name, *script;
} shells[] = {
    /* Bash breaks words at a colon, so this splits the line itself, and gives back what follows the last. */
    {"bash", "_stemma() {\n"
             "  local line=${COMP_LINE:0:COMP_POINT} words word before\n"
             "  read -ra words <<<\"$line\"\n"
             "  [[ $line != *' ' ]] || words+=('')\n"
             "  before=${words[-1]%\"${words[-1]##*:}\"}\n"
             "  COMPREPLY=()\n"
             "  while IFS= read -r word; do\n"
             "    printf -v word %q \"${word#\"$before\"}\"\n"
             "    COMPREPLY+=(\"${word#\\'\\'}\")\n"
             "  done < <(\"$1\" __complete \"${words[@]:1}\" 2>/dev/null)\n"
             "}\n"
             "complete -o default -F _stemma stemma\n"},
    {"zsh", "_stemma() {\n"
            "  local -a found=(${(f)\"$($words[1] __complete \"${(@Q)words[2,CURRENT]}\" 2>/dev/null)\"})\n"
            "  compadd -a found || _files\n"
            "}\n"
            "compdef _stemma stemma\n"},
};

int completion_main(int argc, char **argv) {
    struct command_line line;
    int status = options_parse(&completion_command, argc, argv, &line);
    if (status != OPTIONS_GO_ON) return status;
    msgpack_object shell = tree_of_text(bytes_of(line.operands[0]));
    struct error error;
    size_t index;
    if (CHECK_CHOICE(&shell, "shell", shells, &index, &error)) {
        output_error(&error);
        return EXIT_USAGE;
    }
    struct buffer text = {0};
    buffer_add(&text, bytes_of(shells[index].script));
    return output_answer(&text);
}

static void offer_flags(struct buffer *out, struct bytes typed, const struct command *command) {
    for (const struct flag *flag = command->flags; flag && flag->name; flag++) {
        char *word = g_strdelimit(g_strconcat("--", flag->name, NULL), "_", '-');
        candidates_word(out, typed, bytes_of(word));
        g_free(word);
    }
    candidates_word(out, typed, BYTES("--help"));
}

static bool is_patient(void *deadline_us) { return g_get_monotonic_time() < *(int64_t *)deadline_us; }

static void offer_values(struct buffer *out, struct bytes typed, enum argument_type type,
                         const struct command_line *line) {
    for (int status = 0; type == ARG_STATUS && status <= STATUS_LOST; status++)
        candidates_word(out, typed, bytes_of(status_name((enum status)status)));
    for (int level = 0; type == ARG_LEVEL && level <= LOG_ERROR; level++)
        candidates_word(out, typed, bytes_of(logs_level_names[level]));
    bool is_path = type == ARG_PATH || type == ARG_SUBTREE,
         is_process = type == ARG_PROCESS || type == ARG_ROOT;
    struct remote_address address = manual_address(line);
    struct remote remote;
    struct error error;
    if (!(is_path || is_process) || remote_open(&remote, &address, &error)) return;
    int64_t deadline_us = g_get_monotonic_time() + PATIENCE_US;
    remote.keep_waiting = is_patient;
    remote.context = &deadline_us;
    (is_path ? candidates_paths : candidates_processes)(out, typed, &remote.endpoint);
    remote.endpoint.close(&remote.endpoint);
}

/* Reading the words tells whether the last is an operand, or the value of an option. */
static void offer_arguments(struct buffer *out, const struct operation *operation,
                            const struct command *command, int argc, char **argv) {
    struct command_line line;
    struct error incomplete;
    options_read(command, argc, argv, &line, &incomplete);
    const char *typed = argv[argc - 1];
    for (size_t i = 0; i < operation_parameter_count(operation); i++) {
        const struct parameter *parameter = &operation->parameters[i];
        bool is_operand = parameter->place != PLACE_OPTION && line.operands[i] == typed;
        if (is_operand || options_value(&line, parameter->name) == typed)
            offer_values(out, bytes_of(typed), parameter->type, &line);
    }
}

int completion_complete(int argc, char **argv) {
    if (argc < 2) return EXIT_USAGE;
    struct bytes typed = bytes_of(argv[argc - 1]);
    const struct operation *operation = operation_find(bytes_of(argv[1]));
    const struct command *command = commands_find(argv[1]);
    struct manual manual = {0};
    if (operation) manual_open(&manual, operation);
    struct buffer out = {0};
    if (argc == 2 || (argc == 3 && strcmp(argv[1], "help") == 0))
        commands_offer(&out, typed);
    else if (typed.data[0] == '-' && (operation || command))
        offer_flags(&out, typed, operation ? &manual.command : command);
    else if (operation)
        offer_arguments(&out, operation, &manual.command, argc - 1, argv + 1);
    manual_close(&manual);
    return output_answer(&out);
}
