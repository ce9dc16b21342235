/* Answers as people read them, for the command line and the REPL. Each appends whole lines of safe text (see
 * text.h), and takes a value of any shape. */
#ifndef STEMMA_API_RENDER_H
#define STEMMA_API_RENDER_H

#include "base/tree.h"

typedef void renderer(struct buffer *out, const msgpack_object *answer);

renderer render_check, render_deploy, render_versions, render_rollback, render_upgrade, render_token,
    render_backup, render_move;
renderer render_list, render_tree, render_inspect, render_why, render_history, render_faults, render_logs;
renderer render_watch, render_queues, render_take, render_peek, render_recover;
renderer render_source, render_statistics, render_whoami, render_nodes;
/* Any value; one log entry; an error table, as "code: message". */
renderer render_value, render_log, render_error;

/* "ok" for nil, text without quotes, and else the value. */
renderer render_plain;

void render_packed(struct buffer *out, renderer *render, struct bytes packed);

#endif
