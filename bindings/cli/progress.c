#include "cli/progress.h"

#include <glib.h>
#include <inttypes.h>
#include <unistd.h>

#include "api/answer.h"
#include "base/check.h"
#include "base/text.h"
#include "cli/interrupt.h"
#include "cli/output.h"

enum { FIRST_US = 1000000, ON_TERMINAL_US = 250000, ELSEWHERE_US = 5000000, PAGE_INSTANCES = 5000 };

#define ERASE_LINE "\r\033[K"

static void show(struct progress *progress, int64_t now_us) {
    struct buffer text = {0};
    buffer_printf(&text, "%s%s: %" PRId64 "s", progress->on_terminal ? ERASE_LINE : "",
                  progress->operation->name, (now_us - progress->began_us) / G_USEC_PER_SEC);
    for (size_t i = 0; i < progress->list_count; i++) {
        buffer_printf(&text, ", %zu ", progress->lists[i].count);
        text_safe(&text, bytes_of(progress->lists[i].name));
    }
    buffer_printf(&text, "%s", progress->on_terminal ? " " : "\n");
    output_aside(&text);
    progress->shown = true;
    progress->next_us = now_us + (progress->on_terminal ? ON_TERMINAL_US : ELSEWHERE_US);
}

static bool keep_waiting(void *context) {
    struct progress *progress = context;
    int64_t now_us = g_get_monotonic_time();
    if (now_us >= progress->next_us && (progress->on_terminal || progress->list_count))
        show(progress, now_us);
    return !interrupt_is_pending();
}

static void add_page(struct progress *progress, const msgpack_object *page) {
    struct tally *list = progress->lists;
    for (uint32_t i = 0; page->type == MSGPACK_OBJECT_MAP && i < page->via.map.size; i++) {
        const msgpack_object_kv *pair = &page->via.map.ptr[i];
        if (pair->val.type != MSGPACK_OBJECT_ARRAY || list == progress->lists + PROGRESS_MOST_LISTS) continue;
        if (!list->name) progress->lists[progress->list_count++].name = bytes_copy(tree_text(&pair->key));
        msgpack_object_array items = pair->val.via.array;
        for (uint32_t at = 0; at < items.size; at++) tree_pack(&list->items, &items.ptr[at]);
        list++->count += items.size;
    }
}

static void finish_lists(struct progress *progress, bool ok, struct buffer *out) {
    if (ok) pack_map(out, progress->list_count);
    for (struct tally *list = progress->lists; list < progress->lists + progress->list_count; list++) {
        if (ok) {
            pack_text(out, list->name);
            pack_array(out, list->count);
            buffer_add(out, buffer_bytes(&list->items));
        }
        free(list->name);
        buffer_free(&list->items);
        *list = (struct tally){0};
    }
    progress->list_count = 0;
}

/* A `limit` bounds the first list, over all pages; it is 0 if there is none. */
static bool perform_in_pages(struct progress *progress, struct bytes given, int64_t limit,
                             struct buffer *out) {
    struct endpoint *remote = &progress->remote->endpoint;
    struct buffer arguments = {0}, answer = {0};
    msgpack_object size = tree_of_integer(PAGE_INSTANCES);
    buffer_add(&arguments, given);
    answer_set(&arguments, "page", &size);
    bool ok = true;
    for (bool more = true; more;) {
        answer.size = 0;
        ok = remote->perform(remote, progress->operation, buffer_bytes(&arguments), &answer);
        if (!ok) break;
        struct tree page = answer_parse(buffer_bytes(&answer));
        add_page(progress, &page.root);
        msgpack_object left = tree_of_integer(limit - (int64_t)progress->lists[0].count);
        more = tree_get(&page.root, "next") && (!limit || left.via.i64 > 0);
        answer_set(&arguments, "after", tree_get(&page.root, "next"));
        if (limit) answer_set(&arguments, "limit", &left);
        tree_free(&page);
    }
    if (!ok) buffer_add(out, buffer_bytes(&answer));
    finish_lists(progress, ok, out);
    buffer_free(&arguments);
    buffer_free(&answer);
    return ok;
}

/* Not if the user pages, nor under an idempotency key, which stands for one request. */
static bool takes_pages(const struct operation *operation, struct bytes packed, int64_t *limit) {
    if (!operation_parameter(operation, "page")) return false;
    struct tree arguments = answer_parse(packed);
    const msgpack_object *given = tree_get(&arguments.root, "limit");
    struct error left_to_the_server;
    bool takes = !tree_get(&arguments.root, "page") && !tree_get(&arguments.root, ENDPOINT_KEY) &&
                 !(given && check_integer(given, 1, INT64_MAX, limit, &left_to_the_server));
    tree_free(&arguments);
    return takes;
}

static bool perform(struct endpoint *endpoint, const struct operation *operation, struct bytes arguments,
                    struct buffer *out) {
    struct progress *progress = CONTAINER_OF(endpoint, struct progress, endpoint);
    struct endpoint *remote = &progress->remote->endpoint;
    progress->operation = operation;
    progress->began_us = g_get_monotonic_time();
    progress->next_us = progress->began_us + FIRST_US;
    progress->shown = false;
    int64_t limit = 0;
    bool ok = takes_pages(operation, arguments, &limit) ? perform_in_pages(progress, arguments, limit, out)
                                                        : remote->perform(remote, operation, arguments, out);
    if (progress->shown && progress->on_terminal) fputs(ERASE_LINE, stderr);
    return ok;
}

static void close_remote(struct endpoint *endpoint) {
    struct remote *remote = CONTAINER_OF(endpoint, struct progress, endpoint)->remote;
    remote->endpoint.close(&remote->endpoint);
}

void progress_open(struct progress *progress, struct remote *remote) {
    *progress = (struct progress){.endpoint = {.perform = perform, .close = close_remote},
                                  .remote = remote,
                                  .on_terminal = isatty(STDERR_FILENO)};
    remote->keep_waiting = keep_waiting;
    remote->context = progress;
}
