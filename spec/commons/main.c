/* Holds the PostgreSQL store to commons.h, in what no node can be made to do on cue: `commons URL CASE`. */
#include <stdio.h>
#include <unistd.h>

#include "store/commons.h"
#include "store/row.h"

#include <glib.h>

enum { PATH_BYTES = 8192 };

static const char *url;
static struct error error;

#define CHECK(condition) check(condition, #condition, __LINE__)
#define OK(call) CHECK((call) == 0)
#define ON(store, call, ...) (store)->call(store, __VA_ARGS__, &error)
#define AMONG(store, call, ...) (store)->commons->call((store)->commons, __VA_ARGS__, &error)

static void check(bool holds, const char *condition, int line) {
    if (holds) return;
    printf("line %d: %s; the last error was: %s\n", line, condition, error.message);
    fflush(stdout);
    _exit(1);
}

static struct store *join(uint64_t run, struct partitions wanted) {
    struct store *store;
    struct partitions leased;
    OK(store_open_postgresql(url, &store, &error));
    OK(AMONG(store, join, &(struct member){.run = run, .name = BYTES("node"), .terms = BYTES("terms")}));
    OK(AMONG(store, claim, wanted, &leased));
    return store;
}

static int commit(struct store *store, struct bytes rows, struct bytes transit, const struct mail *mail) {
    static uint64_t number;
    return ON(store, commit, &(struct commit){++number, 0, &rows, 1, transit, mail});
}

static struct partitions some(uint64_t first_word) { return (struct partitions){{first_word}}; }

static void gather_whole(void *out, const struct row *row) { row_pack(out, row); }

static void gather_count(void *out, struct bytes process, uint32_t version, uint64_t live) {
    buffer_printf(out, "%.*s %u %lu;", BYTES_ARGS(process), version, live);
}

static struct row random_key(GRand *random, char *path, size_t size) {
    static const char *const names[] = {"/a:%d", "/a-b:%d", "/c:%02100d"};
    size_t used = 0, scope = 0;
    for (int depth = g_rand_int_range(random, 1, 4); depth--;) {
        used += (size_t)snprintf(path + used, size - used, names[g_rand_int_range(random, 0, 3)],
                                 g_rand_int_range(random, 0, 3));
        if (!scope || g_rand_int_range(random, 0, 8) == 0) scope = used;
    }
    return (struct row){
        .path = {path, used}, .scope = (uint32_t)scope, .partition = (uint32_t)scope % STORE_PARTITIONS};
}

static void random_row(GRand *random, struct buffer *out) {
    static const enum status statuses[] = {STATUS_RUNNING, STATUS_STALLED, STATUS_COMPLETED, STATUS_FAILED,
                                           STATUS_FORWARD};
    static const enum row_change changes[] = {ROW_REPLACE, ROW_APPEND, ROW_APPEND, ROW_APPEND, ROW_DELETE};
    char path[PATH_BYTES];
    struct row row = random_key(random, path, sizeof path);
    row.change = changes[g_rand_int_range(random, 0, COUNT_OF(changes))];
    row.status = statuses[g_rand_int_range(random, 0, COUNT_OF(statuses))];
    row.incarnation = UINT64_MAX - g_rand_int(random);
    row.version = (uint32_t)g_rand_int_range(random, 1, 3);
    row.faults = g_rand_int_range(random, 0, 9) == 0;
    row.wake_ms = g_rand_boolean(random) ? NEVER_MS : g_rand_int_range(random, -9, 99);
    row.expire_ms = g_rand_boolean(random) ? NEVER_MS : g_rand_int_range(random, 1, 99);
    size_t mark = row_pack_begin(out, &row);
    for (int size = g_rand_int_range(random, 0, 1 << g_rand_int_range(random, 0, 14)); size--;)
        buffer_append(out, &(char){(char)g_rand_int(random)}, 1);
    row_pack_end(out, mark);
}

/* Asks the same of a store for the same seed. */
static void ask(struct store *store, guint32 seed, struct buffer *out) {
    GRand *random = g_rand_new_with_seed(seed);
    char paths[32][PATH_BYTES];
    struct row keys[COUNT_OF(paths)];
    for (size_t i = 0; i < COUNT_OF(keys); i++) keys[i] = random_key(random, paths[i], sizeof paths[i]);
    OK(row_load_many(store, keys, COUNT_OF(keys), gather_whole, out, &error));
    struct wake_cursor cursor = {0};
    for (int64_t next_ms = 0; next_ms <= 50; buffer_printf(out, "%ld", next_ms))
        OK(ON(store, due, &cursor, 50, 100, row_gather, out, &next_ms));
    buffer_free(&cursor.path);
    if (seed % 4 == 0) {
        struct row_filter filter = {.top = g_rand_boolean(random) ? NO_BYTES : BYTES("/a:1"),
                                    .after = g_rand_boolean(random) ? NO_BYTES : keys[0].path,
                                    .max_depth = (unsigned)g_rand_int_range(random, 0, 4),
                                    .statuses =
                                        g_rand_boolean(random) ? g_rand_int(random) : 1U << STATUS_FAILED,
                                    .faulty = g_rand_int_range(random, 0, 4) == 0,
                                    .limit = g_rand_boolean(random) ? 0 : 70,
                                    .now_ms = 20};
        OK(ON(store, list, &filter, row_gather, out));
        OK(ON(store, count, gather_count, out));
    }
    g_rand_free(random);
}

/* Random commits read back as from SQLite, also once their member is buried. */
static void case_rows(void) {
    struct store *model, *store = join(1, ALL_PARTITIONS);
    OK(store_open_sqlite(NULL, &model, &error));
    GRand *random = g_rand_new_with_seed(1);
    for (guint32 round = 1; round <= 72; round++) {
        struct buffer rows = {0}, expected = {0}, found = {0};
        for (int count = g_rand_int_range(random, 0, 80); count--;) random_row(random, &rows);
        OK(commit(model, buffer_bytes(&rows), NO_BYTES, NULL));
        OK(commit(store, buffer_bytes(&rows), NO_BYTES, NULL));
        if (round % 35 == 0) {
            struct store *heir = join(round, NO_PARTITIONS);
            struct partitions leased;
            OK(AMONG(heir, bury, round == 35 ? 1 : round - 35));
            OK(AMONG(heir, claim, ALL_PARTITIONS, &leased));
            store->close(store);
            store = heir;
        }
        ask(model, round, &expected);
        ask(store, round, &found);
        CHECK(bytes_equal(buffer_bytes(&expected), buffer_bytes(&found)));
        buffer_free(&rows), buffer_free(&expected), buffer_free(&found);
    }
    g_rand_free(random);
    model->close(model);
    store->close(store);
}

struct taken {
    char text[256];
    struct receipt receipts[8];
    size_t count;
};

static void note_parcel(void *context, const struct parcel *parcel) {
    struct taken *taken = context;
    size_t used = strlen(taken->text);
    snprintf(taken->text + used, sizeof taken->text - used, "%.*s%lu ", BYTES_ARGS(parcel->body),
             parcel->partitions.words[0]);
    taken->receipts[taken->count++] = (struct receipt){parcel->id, parcel->partitions};
}

static struct taken take(struct store *store, uint64_t wanted, struct taken known, size_t most_bytes,
                         const char *expected) {
    struct taken taken = {0};
    uint64_t stamp;
    OK(AMONG(store, take, some(wanted), known.receipts, known.count, most_bytes, note_parcel, &taken,
             &stamp));
    error_set(&error, STEMMA_OK, "took \"%s\", not \"%s\"", taken.text, expected);
    CHECK(strcmp(taken.text, expected) == 0);
    return taken;
}

static void note_member(void *out, const struct member *member) {
    buffer_printf(out, "%lu %lu %d %d %lu;", member->run, member->beats, member->connected, member->draining,
                  member->leased.words[0]);
}

static void case_mail(void) {
    struct store *one = join(1, some(3)), *two = join(2, some(6));
    struct taken none = {0};
    take(two, 4, none, 99, "");
    struct parcel parcels[] = {{.partitions = some(7), .body = BYTES("all")},
                               {.run = 2, .body = BYTES("two")},
                               {.partitions = some(4), .ahead = true, .body = BYTES("ahead")}};
    OK(commit(one, NO_BYTES, BYTES("transit"), &(struct mail){parcels, COUNT_OF(parcels), NULL, 0}));
    two->commons->await(two->commons, -1);
    struct taken first = take(two, 4, none, 6, "ahead4 all4 ");
    take(two, 5, first, 99, "all1 two0 ");
    struct taken all = take(two, 4, none, 99, "ahead4 all4 two0 ");
    take(two, 4, all, 99, "");
    OK(commit(two, NO_BYTES, NO_BYTES, &(struct mail){NULL, 0, all.receipts, all.count}));
    take(two, 7, none, 99, "all3 ");
    two->commons->nudge(two->commons);
    two->commons->await(two->commons, -1);

    struct buffer members = {0};
    struct partitions leased;
    uint64_t stamp;
    int64_t now_ms;
    OK(AMONG(one, beat, &now_ms));
    OK(AMONG(two, set_draining, 1, true));
    OK(AMONG(one, release, some(1)));
    OK(AMONG(one, members, note_member, &members, &stamp));
    CHECK(bytes_equal(buffer_bytes(&members), BYTES("1 1 1 1 2;2 0 1 0 4;")));
    buffer_free(&members);
    struct store *late;
    OK(store_open_postgresql(url, &late, &error));
    struct member third = {.run = 3, .name = BYTES("node"), .terms = BYTES("terms"), .seen_stamp = stamp - 1};
    CHECK(AMONG(late, join, &third) == STEMMA_EXISTS);
    third.seen_stamp = stamp;
    OK(AMONG(late, join, &third));
    late->close(late);

    OK(AMONG(two, bury, 1));
    OK(AMONG(two, bury, 1));
    CHECK(commit(one, NO_BYTES, BYTES("transit"), NULL) == STEMMA_LOST);
    CHECK(commit(one, NO_BYTES, NO_BYTES, &(struct mail){parcels, COUNT_OF(parcels), NULL, 0}) ==
          STEMMA_LOST);
    CHECK(AMONG(one, beat, &now_ms) == STEMMA_LOST);
    CHECK(AMONG(one, claim, some(1), &leased) == STEMMA_LOST);
    CHECK(AMONG(one, bury, 2) == STEMMA_LOST);
    all = take(two, 7, none, 99, "transit2 all3 ");
    all.receipts[1].partitions = some(1);
    all.receipts[2] = (struct receipt){all.receipts[1].id, some(2)};
    OK(commit(two, NO_BYTES, NO_BYTES, &(struct mail){NULL, 0, all.receipts, 3}));
    take(two, 7, none, 99, "");
    OK(AMONG(two, bury, 2));
    one->close(one);
    two->close(two);
}

static void note_version(void *out, const struct version_row *version) {
    buffer_printf(out, "%.*s %u %d;", BYTES_ARGS(version->process), version->number, version->current);
}

static void note_note(void *out, struct bytes name, struct bytes value) {
    buffer_printf(out, "%.*s=%.*s;", BYTES_ARGS(name), BYTES_ARGS(value));
}

static void case_catalog(void) {
    struct store *store = join(1, NO_PARTITIONS);
    struct version_row versions[] = {{BYTES("p"), 1, .digest = BYTES("x"), .source = BYTES("first;")},
                                     {BYTES("p"), 2, .digest = BYTES("y"), .source = BYTES("second;")},
                                     {BYTES("p"), 1, .digest = BYTES("z"), .source = BYTES("rival;")}};
    struct buffer found = {0};
    OK(ON(store, deploy, versions, 1));
    CHECK(ON(store, deploy, versions + 1, 2) == STEMMA_EXISTS);
    OK(ON(store, versions, note_version, &found));
    OK(ON(store, deploy, versions + 1, 1));
    versions[0].rollback = BYTES("back");
    OK(ON(store, deploy, versions, 1));
    OK(ON(store, notes, STORE_ROLLBACK_NOTE, note_note, &found));
    OK(ON(store, versions, note_version, &found));
    OK(ON(store, source, BYTES("y"), &found));
    OK(ON(store, set_note, "kind", BYTES("a"), BYTES("1")));
    OK(ON(store, set_note, "kind", BYTES("b"), BYTES("2")));
    OK(ON(store, set_note, "kind", BYTES("b"), BYTES("3")));
    OK(ON(store, set_note, "kind", BYTES("a"), NO_BYTES));
    OK(ON(store, notes, "kind", note_note, &found));
    CHECK(bytes_equal(buffer_bytes(&found), BYTES("p 1 1;p=back;p 1 1;p 2 0;second;b=3;")));
    buffer_free(&found);
    store->close(store);
}

/* Only this member's rows expire by its hand. */
static void case_expiry(void) {
    struct store *store = join(1, some(3));
    struct buffer rows = {0};
    struct row keys[] = {{BYTES("/kept"), 5, 0, .expire_ms = 11},
                         {BYTES("/other"), 6, 1, .expire_ms = 10},
                         {BYTES("/gone"), 5, 0, .expire_ms = 10}};
    for (size_t i = 0; i < COUNT_OF(keys); i++) row_pack(&rows, &keys[i]);
    OK(commit(store, buffer_bytes(&rows), NO_BYTES, NULL));
    OK(AMONG(store, release, some(2)));
    for (bool more; rows.size; g_usleep(10000)) {
        rows.size = 0;
        OK(ON(store, tidy, 10, &more));
        OK(row_load_many(store, &keys[2], 1, row_gather, &rows, &error));
    }
    for (size_t i = 0; i < 2; i++, rows.size = 0) {
        OK(row_load_many(store, &keys[i], 1, row_gather, &rows, &error));
        CHECK(rows.size > 0);
    }
    buffer_free(&rows);
    store->close(store);
}

int main(int count, char **arguments) {
    static const struct {
        const char *name;
        void (*run)(void);
    } cases[] = {
        {"rows", case_rows}, {"mail", case_mail}, {"catalog", case_catalog}, {"expiry", case_expiry}};
    for (size_t i = 0; count == 3 && i < COUNT_OF(cases); i++) {
        if (strcmp(cases[i].name, arguments[2]) != 0) continue;
        url = arguments[1];
        cases[i].run();
        return 0;
    }
    return 2;
}
