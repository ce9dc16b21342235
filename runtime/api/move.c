/* The `move` operation. Live instances move themselves, each at its parent's word, and so go on after a
 * crash. This carries the tree's other rows, and waits until none is left elsewhere. */
#include <glib.h>
#include <semaphore.h>

#include "api/answer.h"
#include "api/composite.h"
#include "base/path.h"
#include "core/message.h"
#include "store/row.h"

/* A flight is carried by one commit. A page weighs as much as many records. */
enum {
    FLIGHT_WEIGHT = 1024,
    PAGE_WEIGHT = 64,
    ASK_MS = 10000,
    FIRST_PAUSE_US = 2000,
    LONGEST_PAUSE_US = 500000
};

struct move {
    struct node *node;
    struct bytes root, name;
    uint8_t store;
    size_t asked, weight;
    sem_t answered;
};

/* What has failed is found again by the next pass. */
static void on_answer(void *move, bool ok, struct bytes value) {
    (void)ok, (void)value;
    sem_post(&((struct move *)move)->answered);
}

static void land(struct move *move) {
    while (move->asked) move->asked -= sem_wait(&move->answered) == 0;
    move->weight = 0;
}

/* The scope of what holds an ended instance's faults is no size, so the partition tells. */
static struct bytes top_of(const struct row *row) {
    size_t size = row->scope <= row->path.size ? row->scope : path_descend(row->path, 0);
    while (size < row->path.size && envelope_partition(row->path, size) != row->partition)
        size = path_descend(row->path, size);
    return (struct bytes){row->path.data, size};
}

static void carry(struct move *move, const struct row *row) {
    struct buffer key = {0};
    row_pack(&key, row);
    struct ask ask = {.kind = ASK_CARRY,
                      .path = top_of(row),
                      .name = move->name,
                      .payload = buffer_bytes(&key),
                      .timeout_ms = ASK_MS};
    engine_ask(move->node->engine, &ask, on_answer, move);
    buffer_free(&key);
    move->asked++;
    move->weight += row->status == STATUS_PAGE ? PAGE_WEIGHT : 1;
    if (move->weight >= FLIGHT_WEIGHT) land(move);
}

/* `*left` is whether it has found anything in another store. */
static int pass(struct move *move, bool *left, struct error *error) {
    struct row_pages pages = {move->node->store, .filter = row_filter_raw(move->root)};
    *left = false;
    error->code = STEMMA_OK;
    engine_flush(move->node->engine, error);
    for (struct row row; !error->code && row_pages_next(&pages, &row, error);) {
        if (move->node->stopping)
            error_set(error, STEMMA_UNAVAILABLE,
                      "the node is stopping, and the move is unfinished; run it again");
        if (row.store == move->store || row.status == STATUS_SHADOW) continue;
        *left = true;
        if (status_is_carried(row.status))
            carry(move, &row);
        else if (bytes_equal(row.path, move->root))
            error_set(error, STEMMA_REFUSED, "%.*s has been bound to another store meanwhile",
                      BYTES_ARGS(row.path));
    }
    land(move);
    row_pages_free(&pages);
    return (int)error->code;
}

static int bind_root(struct move *move, struct error *error) {
    struct buffer packed = {0};
    struct ask ask = {.kind = ASK_MOVE, .path = move->root, .name = move->name, .payload = NO_BYTES};
    int rc = operation_ask_for(move->node, &ask, &packed, NULL, error);
    buffer_free(&packed);
    return rc;
}

static int check_arguments(const struct arguments *arguments, struct error *error) {
    struct bytes path = arguments->path.text;
    if (arguments->all.given)
        return error_set(
            error, STEMMA_REFUSED,
            "move: stop the server, and then run `stemma move --all --data DIR --store postgresql://...`");
    if (!arguments->path.given || !arguments->name.given)
        return error_set(error, STEMMA_BAD_VALUE,
                         "move: give a path and a store, as in `move /order:42 --store archive`");
    if (path_parent(path).size == 0) return 0;
    return error_set(error, STEMMA_BAD_VALUE,
                     "move: a tree is in one store as a whole, so give its root, %.*s",
                     (int)path_descend(path, 0), path.data);
}

int move_tree(struct node *node, const struct arguments *arguments, struct buffer *out, struct error *error) {
    struct move move = {node, arguments->path.text, .name = arguments->name.text};
    if (check_arguments(arguments, error) || engine_find_store(node->engine, move.name, &move.store, error) ||
        bind_root(&move, error))
        return (int)error->code;
    sem_init(&move.answered, 0, 0);
    int rc;
    bool left;
    for (gulong pause_us = FIRST_PAUSE_US; (rc = pass(&move, &left, error)) == 0 && left;
         pause_us = MIN(2 * pause_us, LONGEST_PAUSE_US)) {
        g_usleep(pause_us);
    }
    sem_destroy(&move.answered);
    pack_map(out, 2);
    answer_put_text(out, "path", move.root);
    answer_put_text(out, "store", move.name);
    return rc;
}
