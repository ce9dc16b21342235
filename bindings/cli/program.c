#include "cli/program.h"

#include "api/answer.h"
#include "cli/options.h"
#include "cli/output.h"

bool program_perform(struct endpoint *endpoint, const char *operation, const char *argument,
                     struct bytes text, struct buffer *out) {
    struct buffer arguments = {0};
    pack_map(&arguments, 1);
    answer_put_text(&arguments, argument, text);
    out->size = 0;
    bool ok = endpoint->perform(endpoint, operation_find(bytes_of(operation)), buffer_bytes(&arguments), out);
    buffer_free(&arguments);
    return ok;
}

int program_deploy(struct endpoint *endpoint, const char *path, struct buffer *out) {
    if (program_perform(endpoint, "deploy", "files", bytes_of(path), out)) return EXIT_SUCCESS;
    output_packed_error(buffer_bytes(out));
    return answer_has_code(buffer_bytes(out), STEMMA_UNAVAILABLE) ? EXIT_FAILURE : EXIT_USAGE;
}
