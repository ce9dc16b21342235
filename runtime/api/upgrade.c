#include "api/upgrade.h"

#include <glib.h>
#include <semaphore.h>

#include "api/answer.h"
#include "api/composite.h"

/* A flight shares its commits, and is as much as a call can find queued before it. */
enum { PAGE_ROWS = 16384, FLIGHT_ASKS = 256 };

struct attempt {
    char *path;
    bool on_target, ok;
    struct buffer answer;
    sem_t *answered;
};

struct page {
    GArray *attempts;
    uint32_t target;
};

static void add_attempt(void *context, const struct row *row) {
    struct page *page = context;
    struct attempt attempt = {.path = bytes_copy(row->path), .on_target = row->version == page->target};
    g_array_append_val(page->attempts, attempt);
}

static void attempt_free(void *pointer) {
    struct attempt *attempt = pointer;
    free(attempt->path);
    buffer_free(&attempt->answer);
}

static void on_answer(void *context, bool ok, struct bytes value) {
    struct attempt *attempt = context;
    attempt->ok = ok;
    buffer_add(&attempt->answer, value);
    sem_post(attempt->answered);
}

static int record(struct upgrade *upgrade, const struct attempt *attempt, struct error *error) {
    struct tree tree;
    int rc = tree_parse(&tree, buffer_bytes(&attempt->answer), ANSWER_LEVELS, error);
    if (rc) return rc;
    const msgpack_object *answer = &tree.root;
    bool gone = answer_is(answer, "code", "not_found") || answer_is(answer, "code", "ended");
    if (answer_is(answer, "code", "unavailable")) {
        rc = error_set(error, STEMMA_UNAVAILABLE, "%.*s", BYTES_ARGS(answer_text(answer, "message")));
    } else if (attempt->ok && tree_flag(answer)) {
        pack_text(&upgrade->moved, attempt->path);
        upgrade->moved_count++;
    } else if (!attempt->ok && !gone) {
        pack_map(&upgrade->stayed, 2);
        answer_put_text(&upgrade->stayed, "path", bytes_of(attempt->path));
        answer_put_text(&upgrade->stayed, "reason", answer_text(answer, "message"));
        upgrade->stayed_count++;
    }
    tree_free(&tree);
    return rc;
}

/* Tries from `*next` on, no more than could all move within the bound, and moves `*next` past them. */
static int fly(struct node *node, struct upgrade *upgrade, GArray *attempts, size_t *next,
               struct error *error) {
    size_t room =
        upgrade->most_moved ? MIN(upgrade->most_moved - upgrade->moved_count, FLIGHT_ASKS) : FLIGHT_ASKS;
    size_t first = *next, asked = 0;
    sem_t answered;
    sem_init(&answered, 0, 0);
    struct attempt *attempt = NULL;
    for (; *next < attempts->len && asked < room; ++*next) {
        attempt = &g_array_index(attempts, struct attempt, *next);
        if (attempt->on_target) continue;
        attempt->answered = &answered;
        struct ask ask = {.kind = ASK_UPGRADE,
                          .path = bytes_of(attempt->path),
                          .name = NO_BYTES,
                          .payload = NO_BYTES,
                          .number = upgrade->automatic ? 0 : upgrade->target,
                          .automatic = upgrade->automatic,
                          .dry_run = upgrade->dry_run};
        engine_ask(node->engine, &ask, on_answer, attempt);
        asked++;
    }
    while (asked) asked -= sem_wait(&answered) == 0;
    sem_destroy(&answered);
    upgrade->seen += *next - first;
    upgrade->last.size = 0;
    if (attempt) buffer_add(&upgrade->last, bytes_of(attempt->path));
    int rc = 0;
    for (size_t i = first; i < *next && !rc; i++) {
        attempt = &g_array_index(attempts, struct attempt, i);
        if (!attempt->on_target) rc = record(upgrade, attempt, error);
    }
    return rc;
}

static bool is_over(const struct node *node, const struct upgrade *upgrade) {
    return (upgrade->most_moved && upgrade->moved_count == upgrade->most_moved) ||
           (upgrade->most_seen && upgrade->seen == upgrade->most_seen) ||
           (upgrade->give_up && *upgrade->give_up) || node->stopping;
}

static int run_page(struct node *node, struct upgrade *upgrade, struct error *error) {
    struct row_filter filter = {
        .top = upgrade->top,
        .process = upgrade->process,
        .statuses = (1 << (STATUS_ENDING + 1)) - 1,
        .after = upgrade->seen ? buffer_bytes(&upgrade->last) : upgrade->after,
        .limit = upgrade->most_seen ? MIN(upgrade->most_seen - upgrade->seen, PAGE_ROWS) : PAGE_ROWS};
    struct page page = {g_array_new(FALSE, FALSE, sizeof(struct attempt)), upgrade->target};
    g_array_set_clear_func(page.attempts, attempt_free);
    int rc = engine_list(node->engine, &filter, add_attempt, &page, error);
    size_t next = 0;
    while (!rc && next < page.attempts->len && !is_over(node, upgrade))
        rc = fly(node, upgrade, page.attempts, &next, error);
    upgrade->more = next < page.attempts->len || page.attempts->len == filter.limit;
    g_array_unref(page.attempts);
    return rc;
}

int upgrade_run(struct node *node, struct upgrade *upgrade, struct error *error) {
    int rc;
    do rc = run_page(node, upgrade, error);
    while (!rc && upgrade->more && !is_over(node, upgrade));
    if (rc || !upgrade->more || !node->stopping) return rc;
    return error_set(error, STEMMA_UNAVAILABLE,
                     "the node is stopping, and the upgrade is unfinished; run it again");
}

void upgrade_free(struct upgrade *upgrade) {
    buffer_free(&upgrade->moved);
    buffer_free(&upgrade->stayed);
    buffer_free(&upgrade->last);
}

/* Once for all of them, so that a deploy meanwhile does not split them between two versions. */
static int find_target(struct node *node, struct upgrade *upgrade, int64_t wanted, struct error *error) {
    struct buffer packed = {0};
    struct tree tree;
    int rc = engine_versions(node->engine, upgrade->process, &packed, error);
    if (rc == 0) rc = tree_parse(&tree, buffer_bytes(&packed), ANSWER_LEVELS, error);
    if (rc == 0) {
        msgpack_object_array versions = answer_list(&tree.root);
        for (uint32_t i = 0; i < versions.size; i++) {
            int64_t number = tree_integer(tree_get(&versions.ptr[i], "version"), 0);
            if (wanted ? number == wanted : tree_flag(tree_get(&versions.ptr[i], "current")))
                upgrade->target = (uint32_t)number;
        }
        if (versions.size == 0)
            rc = error_set(error, STEMMA_NOT_FOUND, "there is no process %.*s", BYTES_ARGS(upgrade->process));
        else if (!upgrade->target)
            rc = error_set(error, STEMMA_NOT_FOUND, "%.*s has no version %u", BYTES_ARGS(upgrade->process),
                           (unsigned)wanted);
        tree_free(&tree);
    }
    buffer_free(&packed);
    return rc;
}

static void pack_outcome(struct buffer *out, const struct upgrade *upgrade) {
    bool pages = upgrade->most_seen && upgrade->more;
    pack_map(out, 2 + (size_t)pages);
    pack_text(out, "moved");
    pack_array(out, upgrade->moved_count);
    buffer_add(out, buffer_bytes(&upgrade->moved));
    pack_text(out, "stayed");
    pack_array(out, upgrade->stayed_count);
    buffer_add(out, buffer_bytes(&upgrade->stayed));
    if (pages) answer_put_text(out, "next", buffer_bytes(&upgrade->last));
}

int upgrade_instances(struct node *node, const struct arguments *arguments, struct buffer *out,
                      struct error *error) {
    struct upgrade upgrade = {.process = arguments->process.text,
                              .top = arguments->path.text,
                              .after = arguments->after.text,
                              .dry_run = arguments->dry_run.given,
                              .most_moved = (size_t)arguments->limit.number,
                              .most_seen = (size_t)arguments->page.number};
    int rc = find_target(node, &upgrade, arguments->version.number, error);
    if (rc == 0) rc = upgrade_run(node, &upgrade, error);
    if (rc == 0) pack_outcome(out, &upgrade);
    upgrade_free(&upgrade);
    return rc;
}
