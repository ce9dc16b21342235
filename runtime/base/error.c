#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/pack.h"

const char *error_name(enum error_code code) {
    static const char *const names[] = {
        [STEMMA_OK] = "ok",
        [STEMMA_NOT_FOUND] = "not_found",
        [STEMMA_ENDED] = "ended",
        [STEMMA_NO_HANDLER] = "no_handler",
        [STEMMA_TIMEOUT] = "timeout",
        [STEMMA_DEADLOCK] = "deadlock",
        [STEMMA_CANCELLED] = "cancelled",
        [STEMMA_TERMINATED] = "terminated",
        [STEMMA_LOST] = "lost",
        [STEMMA_EXISTS] = "exists",
        [STEMMA_REFUSED] = "refused",
        [STEMMA_FULL] = "full",
        [STEMMA_BAD_VALUE] = "bad_value",
        [STEMMA_LIMIT] = "limit",
        [STEMMA_FAILED] = "failed",
        [STEMMA_UNKNOWN_OUTCOME] = "unknown_outcome",
        [STEMMA_BAD_SCRIPT] = "bad_script",
        [STEMMA_STUCK] = "stuck",
        [STEMMA_UNAVAILABLE] = "unavailable",
    };
    return names[code];
}

/* A character cut in half would make the whole error unfit for JSON. */
static void drop_cut_character(char *text, size_t size) {
    while (size && (text[size - 1] & 0xc0) == 0x80) size--;
    if (size && (text[size - 1] & 0x80)) size--;
    text[size] = '\0';
}

int error_set(struct error *error, enum error_code code, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int wanted = vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
    if (wanted >= (int)sizeof error->message) drop_cut_character(error->message, sizeof error->message - 1);
    error->code = code;
    return (int)code;
}

int error_prefix(struct error *error, const char *format, ...) {
    struct error cause = *error;
    char prefix[sizeof error->message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(prefix, sizeof prefix, format, arguments);
    va_end(arguments);
    return error_set(error, cause.code, "%s: %s", prefix, cause.message);
}

void error_pack(struct buffer *out, const struct error *error, unsigned more) {
    pack_map(out, 2 + more);
    pack_text(out, "code");
    pack_text(out, error_name(error->code));
    pack_text(out, "message");
    pack_text(out, error->message);
}
