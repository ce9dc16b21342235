/* A server's log on stderr: a line for each entry, as JSON or for people. Threads: any. */
#ifndef STEMMA_CLI_SERVE_LOG_H
#define STEMMA_CLI_SERVE_LOG_H

#include "core/notice.h"

struct serve_log {
    enum log_level level; /* And above. */
    bool json;
};

/* A node's listener, whose context is the log. */
void serve_log_hear(void *context, const struct notice *notice, struct bytes entry);
/* The server's own entries. `fields` is a packed map, or empty. */
void serve_log_say(const struct serve_log *log, enum log_level level, const char *text, struct bytes fields);
/* With one field of text. */
void serve_log_say_with(const struct serve_log *log, enum log_level level, const char *text, const char *name,
                        const char *value);
/* For struct server_options. */
void serve_log_request(void *context, const char *method, const char *path, unsigned status,
                       int64_t taken_ms);

#endif
