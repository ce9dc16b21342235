#include "cli/operate.h"

#include "api/answer.h"
#include "cli/manual.h"
#include "cli/output.h"
#include "cli/payload.h"
#include "cli/present.h"
#include "cli/progress.h"

static int pack_arguments(struct buffer *out, const struct operation *operation,
                          const struct command_line *line, struct error *error) {
    size_t mark = pack_open(out), count = 0;
    for (size_t i = 0; i < operation_parameter_count(operation); i++) {
        const struct parameter *parameter = &operation->parameters[i];
        const char *option = options_value(line, parameter->name), *operand = line->operands[i];
        const char *word = operand ? operand : option;
        if (option && operand)
            return error_set(error, STEMMA_BAD_VALUE, "%s is given twice", parameter->name);
        if (!word) continue;
        count++;
        pack_text(out, parameter->name);
        if (parameter->type != ARG_VALUE)
            pack_text(out, word);
        else if (payload_read(word, LIMITS_MAX_LEVELS, out, error))
            return error_prefix(error, "%s", parameter->name);
    }
    const char *key = options_value(line, ENDPOINT_KEY);
    if (key) answer_put_text(out, ENDPOINT_KEY, bytes_of(key));
    pack_close_map(out, mark, count + (key != NULL));
    return 0;
}

static int present(const struct presentation *presentation, const struct command_line *line) {
    if (options_value(line, "all")) return present_all_pages(presentation);
    if (presentation->operation->follows && !options_value(line, "once"))
        return present_following(presentation);
    return present_once(presentation);
}

static int operate(const struct operation *operation, const struct command_line *line) {
    struct remote_address address = manual_address(line);
    struct buffer arguments = {0};
    struct remote remote;
    struct error error;
    int status = EXIT_FAILURE;
    if (pack_arguments(&arguments, operation, line, &error) || remote_open(&remote, &address, &error)) {
        output_error(&error);
    } else {
        struct progress progress;
        progress_open(&progress, &remote);
        struct presentation presentation = {&progress.endpoint, operation, &arguments,
                                            .json = options_value(line, "json") != NULL};
        status = present(&presentation, line);
        progress.endpoint.close(&progress.endpoint);
    }
    buffer_free(&arguments);
    return status;
}

int operate_main(const struct operation *operation, int argc, char **argv) {
    struct manual manual;
    struct command_line line;
    manual_open(&manual, operation);
    int status = options_parse(&manual.command, argc, argv, &line);
    if (status == OPTIONS_GO_ON) status = operate(operation, &line);
    manual_close(&manual);
    return status;
}
