#include "cli/check.h"

#include "base/json.h"
#include "cli/output.h"
#include "cli/program.h"
#include "cli/serve_config.h"
#include "host/local.h"

const struct command check_command = {
    .name = "check",
    .operands = "PATH",
    .help = "Check a file or folder as a deploy would, and list its processes.\n"
            "Exits with 2 if a script is wrong.",
    .example = "stemma check examples/orders",
    .flags = (const struct flag[]){{"json", NULL, "Print JSON."}, FLAG_CONFIG, FLAG_LIMIT, {0}},
};

int check_main(int argc, char **argv) {
    struct command_line line;
    int status = options_parse(&check_command, argc, argv, &line);
    if (status != OPTIONS_GO_ON) return status;
    struct settings settings = SETTINGS_DEFAULT;
    settings.workers = 1;
    struct local local;
    struct error error;
    if (serve_config_read_node(&settings, &line, &error) ||
        local_open(&local, &settings, (struct listener){0}, &error)) {
        output_error(&error);
        return EXIT_USAGE;
    }
    struct buffer deployed = {0};
    status = program_deploy(&local.endpoint, line.operands[0], &deployed);
    if (status == EXIT_SUCCESS)
        status = options_value(&line, "json") ? output_json(buffer_bytes(&deployed), JSON_LENIENT)
                                              : output_rendered(render_check, buffer_bytes(&deployed));
    buffer_free(&deployed);
    node_close(local.node);
    return status;
}
