/* The table of operations. */
#include "api/arguments.h"
#include "api/composite.h"
#include "api/render.h"

/* clang-format off */
#define AS(label, field, kind, placement, text) \
    .name = (label), .slot = offsetof(struct arguments, field), .type = (kind), .place = (placement), .help = (text)
#define REQUIRED(field, kind, text) AS(#field, field, kind, PLACE_REQUIRED, text)
#define OPTIONAL(field, kind, text) AS(#field, field, kind, PLACE_OPTIONAL, text)
#define OPTION(field, kind, text) AS(#field, field, kind, PLACE_OPTION, text)
#define UP_TO(highest) .least = 1, .most = (highest)

#define INSTANCE {REQUIRED(path, ARG_PATH, "The instance.")}
#define TOP {REQUIRED(path, ARG_PATH, "The top of the subtree.")}
#define SUBTREE {OPTIONAL(path, ARG_SUBTREE, "Only this path and those below it.")}
#define MESSAGE INSTANCE, {REQUIRED(name, ARG_NAME, "The handler.")}, \
    {OPTIONAL(payload, ARG_VALUE, "What the handler gets.")}
#define TIMEOUT {OPTION(timeout, ARG_DURATION, "How long to wait at most.")}
#define PAGE {OPTION(limit, ARG_INTEGER, "At most this many instances."), UP_TO(1000000), .fallback = 1000}
#define AFTER {OPTION(after, ARG_PATH, "Only paths beyond this one, the last of the page before.")}

const struct operation operations[] = {
    {.name = "deploy", .role = ROLE_ADMIN, .method = HTTP_POST, .run = deploy_files, .render = render_deploy,
     .parameters = {{REQUIRED(files, ARG_FILES, "A file, a folder, or a table of sources by file name.")},
                    {OPTION(entry, ARG_TEXT, "Load only this one of the files, and what it requires.")}},
     .help = "Give each process whose source has changed a new version, all or nothing.",
     .example = "{\"files\": \"examples/orders\"}"},
    {.name = "versions", .role = ROLE_READ, .method = HTTP_GET, .run = deploy_versions,
     .render = render_versions,
     .parameters = {{OPTIONAL(process, ARG_PROCESS, "Only this process.")}},
     .help = "List the versions, with the live instances on each.",
     .example = "{\"process\": \"order\"}"},
    {.name = "source", .role = ROLE_READ, .method = HTTP_GET, .run = deploy_source, .render = render_source,
     .parameters = {{REQUIRED(process, ARG_PROCESS, "The process.")},
                    {OPTIONAL(version, ARG_INTEGER, "Instead of the current version."), UP_TO(UINT32_MAX)}},
     .help = "Show the files of a version, as they were deployed.",
     .example = "{\"process\": \"order\", \"version\": 1}"},
    {.name = "rollback", .role = ROLE_ADMIN, .method = HTTP_POST, .run = deploy_rollback,
     .render = render_rollback,
     .parameters = {{REQUIRED(process, ARG_PROCESS, "The process.")},
                    {REQUIRED(version, ARG_INTEGER, "The version that new instances take."), UP_TO(UINT32_MAX)}},
     .help = "Make an earlier version current. Live instances keep theirs.",
     .example = "{\"process\": \"order\", \"version\": 1}"},
    {.name = "upgrade", .role = ROLE_ADMIN, .method = HTTP_POST, .run = upgrade_instances,
     .render = render_upgrade,
     .parameters = {{REQUIRED(process, ARG_PROCESS, "The process.")},
                    {OPTION(dry_run, ARG_FLAG, "Say what would happen, and change nothing.")},
                    {OPTION(path, ARG_SUBTREE, "Only this path and those below it.")},
                    {OPTION(limit, ARG_INTEGER, "Stop once this many have moved."), UP_TO(INT64_MAX)},
                    {AS("to", version, ARG_INTEGER, PLACE_OPTION, "Instead of the current version."),
                     UP_TO(UINT32_MAX)},
                    {OPTION(page, ARG_INTEGER, "Look at only this many; `next` in the answer is then the `after`"
                                               " of the page that follows."), UP_TO(INT64_MAX)},
                    AFTER},
     .help = "Move live instances to the current version, each wholly or not at all.",
     .example = "{\"process\": \"order\", \"dry_run\": true}"},

    {.name = "start", .role = ROLE_MESSAGE, .method = HTTP_POST, .ask = ASK_START, .waits = true,
     .parameters = {{AS("what", path, ARG_ROOT, PLACE_REQUIRED, "A root's path, or a process for a fresh id.")},
                    {AS("input", payload, ARG_VALUE, PLACE_OPTIONAL, "What `init` and `run` get.")},
                    {OPTION(wait, ARG_WAIT, "Give the result instead: true, or how long to wait at most.")},
                    {OPTION(version, ARG_INTEGER, "Instead of the current version."), UP_TO(UINT32_MAX)}},
     .help = "Start an instance, and give its path.",
     .example = "{\"what\": \"/order:42\", \"input\": {\"items\": [\"tea\"]}}"},
    {.name = "call", .role = ROLE_MESSAGE, .method = HTTP_POST, .ask = ASK_CALL, .waits = true,
     .parameters = {MESSAGE, TIMEOUT},
     .help = "Send a request, and give the reply.",
     .example = "{\"path\": \"/account:ada\", \"name\": \"deposit\", \"payload\": {\"amount\": 5},"
                " \"timeout\": \"30s\"}"},
    {.name = "send", .role = ROLE_MESSAGE, .method = HTTP_POST, .ask = ASK_SEND,
     .parameters = {MESSAGE},
     .help = "Send a one-way message. It returns once that is stored.",
     .example = "{\"path\": \"/order:42\", \"name\": \"pay\", \"payload\": {\"id\": \"r1\"}}"},
    {.name = "query", .role = ROLE_READ, .method = HTTP_GET, .ask = ASK_QUERY,
     .parameters = {INSTANCE, {REQUIRED(name, ARG_NAME, "The query.")},
                    {OPTIONAL(payload, ARG_VALUE, "What the query gets.")}},
     .help = "Read from an instance, ahead of its mail.",
     .example = "{\"path\": \"/order:42\", \"name\": \"status\"}"},
    {.name = "result", .role = ROLE_READ, .method = HTTP_GET, .ask = ASK_RESULT, .waits = true,
     .parameters = {INSTANCE, TIMEOUT},
     .help = "Wait for an instance to end, and give its result.",
     .example = "{\"path\": \"/order:42\"}"},

    {.name = "list", .role = ROLE_READ, .method = HTTP_GET, .run = survey_list, .render = render_list,
     .parameters = {SUBTREE, {OPTION(process, ARG_PROCESS, "Only instances of this process.")},
                    {OPTION(version, ARG_INTEGER, "Only those on this version."), UP_TO(UINT32_MAX)},
                    {OPTION(status, ARG_STATUS, "Only those with this status, or \"live\" or \"ended\"."),
                     .fallback = ARGUMENTS_ALL_STATUSES},
                    {AS("contains", name, ARG_TEXT, PLACE_OPTION, "Only paths with this text, in either case.")},
                    {OPTION(depth, ARG_INTEGER, "At most this many levels below the path."),
                     UP_TO(LIMITS_PATH_BYTES)},
                    PAGE, AFTER},
     .help = "List instances and the records of ended ones, by path.",
     .example = "{\"process\": \"order\", \"status\": \"stalled\"}"},
    {.name = "tree", .role = ROLE_READ, .method = HTTP_GET, .run = survey_tree, .render = render_tree,
     /* Each level is two of the answer's, which must stay within what a decoder takes. */
     .parameters = {SUBTREE, {OPTION(depth, ARG_INTEGER, "At most this many levels below the path."),
                              UP_TO(LIMITS_MAX_LEVELS / 2 - 1), .fallback = 64}, PAGE},
     .help = "Show instances under their parents, with version and status.",
     .example = "{\"path\": \"/order:42\"}"},
    {.name = "inspect", .role = ROLE_READ, .method = HTTP_GET, .ask = ASK_INSPECT, .render = render_inspect,
     .parameters = {INSTANCE},
     .help = "Show an instance's status and state, and its result or error.",
     .example = "{\"path\": \"/order:42\"}"},
    {.name = "why", .role = ROLE_READ, .method = HTTP_GET, .run = why_explain, .render = render_why,
     .parameters = {INSTANCE},
     .help = "Follow what an instance waits for, with file and line, to its cause.",
     .example = "{\"path\": \"/order:42\"}"},
    {.name = "history", .role = ROLE_READ, .method = HTTP_GET, .ask = ASK_HISTORY, .render = render_history,
     .parameters = {INSTANCE},
     .help = "List an instance's latest steps, oldest first.",
     .example = "{\"path\": \"/order:42\"}"},
    {.name = "watch", .role = ROLE_READ, .method = HTTP_GET, .run = watch_changes, .render = render_watch,
     .follows = true,
     .parameters = {SUBTREE, {OPTION(limit, ARG_INTEGER, "At most this many at a time."), UP_TO(LOGS_ENTRIES),
                              .fallback = LOGS_ENTRIES},
                    {OPTION(after, ARG_INTEGER, "What has happened since this sequence number."),
                     .most = INT64_MAX}},
     .help = "Follow a subtree's changes of status, and the steps of its top.",
     .example = "{\"path\": \"/order:42\"}"},
    {.name = "logs", .role = ROLE_READ, .method = HTTP_GET, .run = survey_logs, .render = render_logs,
     .follows = true,
     .parameters = {SUBTREE, {OPTION(level, ARG_LEVEL, "Only this level and those above it.")},
                    {OPTION(limit, ARG_INTEGER, "At most this many: the latest, or the first beyond `after`."),
                     UP_TO(LOGS_ENTRIES), .fallback = LOGS_ENTRIES},
                    {OPTION(after, ARG_INTEGER, "Only entries beyond this sequence number."),
                     .most = INT64_MAX}},
     .help = "Follow the log, from its recent entries on.",
     .example = "{\"path\": \"/order:42\", \"level\": \"warn\"}"},

    {.name = "suspend", .role = ROLE_ADMIN, .method = HTTP_POST, .ask = ASK_SUSPEND, .parameters = {TOP},
     .help = "Pause a subtree. It keeps its mail and due timers.",
     .example = "{\"path\": \"/order:42\"}"},
    {.name = "resume", .role = ROLE_ADMIN, .method = HTTP_POST, .ask = ASK_RESUME, .parameters = {TOP},
     .help = "Let a subtree go on, and try its stalled steps again.",
     .example = "{\"path\": \"/order:42\"}"},
    {.name = "cancel", .role = ROLE_ADMIN, .method = HTTP_POST, .ask = ASK_CANCEL, .parameters = {TOP},
     .help = "End a subtree in good order, running its undos.",
     .example = "{\"path\": \"/order:42\"}"},
    {.name = "terminate", .role = ROLE_ADMIN, .method = HTTP_POST, .ask = ASK_TERMINATE, .parameters = {TOP},
     .help = "End a subtree at once, running none of its code.",
     .example = "{\"path\": \"/order:42\"}"},

    {.name = "faults", .role = ROLE_READ, .method = HTTP_GET, .run = survey_faults, .render = render_faults,
     .parameters = {SUBTREE, PAGE, AFTER},
     .help = "List the one-way messages whose handlers raised, by path and then oldest first.",
     .example = "{\"path\": \"/order:42\"}"},
    {.name = "redeliver", .role = ROLE_ADMIN, .method = HTTP_POST, .ask = ASK_REDELIVER,
     .parameters = {INSTANCE, {OPTIONAL(id, ARG_INTEGER, "Only this fault."), UP_TO(INT64_MAX)}},
     .help = "Deliver an instance's faults again, and give their number.",
     .example = "{\"path\": \"/order:42\", \"id\": 1}"},

    {.name = "statistics", .role = ROLE_READ, .method = HTTP_GET, .run = metrics_statistics,
     .render = render_statistics,
     .help = "Show the node's totals since it started, and its recent rates and latencies.",
     .example = "{}"},
    {.name = "whoami", .role = ROLE_READ, .method = HTTP_GET, .run = grant_whoami, .render = render_whoami,
     .parameters = {{OPTIONAL(path, ARG_SUBTREE, "Fail unless the token reaches this path.")}},
     .help = "Show the role and the prefix of the token in use.",
     .example = "{}"},
    {.name = "token", .role = ROLE_ADMIN, .method = HTTP_POST, .run = tokens_manage, .render = render_token,
     .secret = true,
     .parameters = {{OPTIONAL(action, ARG_TEXT, "create (the default), list or revoke.")},
                    {OPTIONAL(id, ARG_TEXT, "The token to revoke, or its id.")},
                    {OPTION(role, ARG_TEXT, "What a new token may do: read, message or admin.")},
                    {OPTION(path, ARG_SUBTREE, "Only for this path and those below it.")},
                    {OPTION(name, ARG_TEXT, "A label, for the list.")}},
     .help = "Make a narrower token, list those that were made, or revoke one.",
     .example = "{\"role\": \"read\", \"path\": \"/order:42\"}"},
    {.name = "backup", .role = ROLE_ADMIN, .method = HTTP_POST, .run = backup_store, .render = render_backup,
     .parameters = {{REQUIRED(folder, ARG_TEXT, "A new folder on the server's machine.")}},
     .help = "Copy the live store to a folder, which `serve --data` can open.",
     .example = "{\"folder\": \"/var/backups/stemma/monday\"}"},
};
/* clang-format on */

const size_t operation_count = COUNT_OF(operations);
