#include "cli/serve_log.h"

#include <glib.h>

#include "api/answer.h"
#include "api/tokens.h"
#include "base/json.h"
#include "cli/output.h"

static void write_entry(const struct serve_log *log, struct bytes entry) {
    struct buffer line = {0};
    struct error unread;
    if (!log->json)
        render_packed(&line, render_log, entry);
    else if (json_from_packed(entry, JSON_LENIENT, &line, &unread) == 0)
        buffer_add(&line, BYTES("\n"));
    output_aside(&line);
}

void serve_log_hear(void *context, const struct notice *notice, struct bytes entry) {
    const struct serve_log *log = context;
    if (notice->level >= log->level) write_entry(log, entry);
}

void serve_log_say(const struct serve_log *log, enum log_level level, const char *text, struct bytes fields) {
    if (level < log->level) return;
    struct buffer entry = {0};
    int64_t now_ms = g_get_real_time() / 1000;
    pack_map(&entry, 3 + (size_t)(fields.size > 0));
    pack_text(&entry, "time");
    pack_double(&entry, (double)now_ms / 1000);
    answer_put_text(&entry, "level", bytes_of(logs_level_names[level]));
    answer_put_text(&entry, "text", bytes_of(text));
    if (fields.size) pack_text(&entry, "fields");
    buffer_add(&entry, fields);
    write_entry(log, buffer_bytes(&entry));
    buffer_free(&entry);
}

void serve_log_say_with(const struct serve_log *log, enum log_level level, const char *text, const char *name,
                        const char *value) {
    struct buffer fields = {0};
    pack_map(&fields, 1);
    answer_put_text(&fields, name, bytes_of(value));
    serve_log_say(log, level, text, buffer_bytes(&fields));
    buffer_free(&fields);
}

void serve_log_request(void *context, const char *method, const char *path, unsigned status,
                       int64_t taken_ms) {
    struct buffer fields = {0};
    /* The path of a revocation may hold the token itself. */
    const char *secret = strstr(path, "/" TOKENS_PREFIX);
    pack_map(&fields, 4);
    answer_put_text(&fields, "method", bytes_of(method));
    answer_put_text(&fields, "url", (struct bytes){path, secret ? (size_t)(secret - path) : strlen(path)});
    answer_put_integer(&fields, "status", status);
    answer_put_integer(&fields, "ms", taken_ms);
    serve_log_say(context, LOG_DEBUG, "request", buffer_bytes(&fields));
    buffer_free(&fields);
}
