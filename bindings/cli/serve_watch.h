/* Deploys a file or folder again whenever a Lua file beside or below it changes. Threads: the loop's. */
#ifndef STEMMA_CLI_SERVE_WATCH_H
#define STEMMA_CLI_SERVE_WATCH_H

#include <glib.h>
#include <uv.h>

#include "api/node.h"
#include "cli/serve_log.h"

/* The caller fills in the first three. */
struct serve_watch {
    struct node *node;
    const struct serve_log *log;
    const char *path;

    uv_timer_t quiet;
    uv_work_t work;
    GPtrArray *folders; /* Of uv_fs_event_t; NULL unless it is watching. */
    bool deploying;
};

/* Deploys on the calling thread, which may be any, and logs what is new. Appends the answer or the error. */
bool serve_watch_deploy(const struct serve_watch *watch, struct buffer *out);
void serve_watch_start(struct serve_watch *watch, uv_loop_t *loop);
/* Also if it never started. */
void serve_watch_stop(struct serve_watch *watch);

#endif
