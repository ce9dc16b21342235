/* Prometheus's text format, 0.0.4. */
#include <glib.h>
#include <inttypes.h>
#include <math.h>

#include "api/answer.h"
#include "api/metrics.h"
#include "api/queue_figures.h"
#include "base/text.h"
#include "broker/request.h"

/* Users choose the names of processes, reports and counts, so a label takes only so many of them. */
enum { MOST_NAMES = 100, MOST_NAME_BYTES = 256, MOST_QUEUES = 10000 };

#define OF_NODE "Of this node."
#define OF_ALL "Of all nodes together: do not sum it over them."

static void add_family(struct buffer *out, const char *name, const char *type, const char *scope,
                       const char *help) {
    buffer_printf(out, "# HELP stemma_%s %s %s\n# TYPE stemma_%s %s\n", name, help, scope, name, type);
}

/* Ends a sample's line. */
static void add_number(struct buffer *out, const msgpack_object *value) {
    double number = text_number(value);
    if (!value || tree_is_integer(value))
        buffer_printf(out, " %" PRId64 "\n", tree_integer(value, 0));
    else if (isnan(number))
        buffer_add(out, BYTES(" NaN\n"));
    else if (isinf(number))
        buffer_add(out, number > 0 ? BYTES(" +Inf\n") : BYTES(" -Inf\n"));
    else
        buffer_printf(out, " %s\n",
                      g_ascii_dtostr((char[G_ASCII_DTOSTR_BUF_SIZE]){0}, G_ASCII_DTOSTR_BUF_SIZE, number));
}

/* Up to the closing quote of its first label. */
static void begin_sample(struct buffer *out, const char *family, const char *label, struct bytes value) {
    buffer_printf(out, "stemma_%s{%s=\"", family, label);
    for (size_t i = 0; i < value.size; i++) {
        char c = value.data[i];
        if (c == '\\' || c == '"' || c == '\n') buffer_add(out, BYTES("\\"));
        buffer_append(out, c == '\n' ? "n" : &c, 1);
    }
    buffer_add(out, BYTES("\""));
}

static void add_sample(struct buffer *out, const char *family, const char *label, struct bytes value,
                       const msgpack_object *number) {
    begin_sample(out, family, label, value);
    buffer_add(out, BYTES("}"));
    add_number(out, number);
}

static void add_totals(struct buffer *out, struct node *node) {
    static const struct {
        const char *key, *name, *type, *help;
    } totals[] = {
        {"workers", "workers", "gauge", "Threads that run steps."},
        {"resident", "resident_instances", "gauge", "Instances in memory."},
        {"steps", "steps_total", "counter", "Steps run."},
        {"commits", "commits_total", "counter", "Commits to the store."},
        {"faults", "faults_total", "counter", "One-way messages and hooks whose handlers raised."},
        {"stalls", "stalls_total", "counter", "Times that an instance stalled."},
        {"dropped", "dropped_messages_total", "counter", "One-way messages whose receiver was gone."},
        {"exported", "exported_messages_total", "counter", "Messages and answers sent to other nodes."},
        {"exported_payloads", "exported_payloads_total", "counter",
         "Their payloads, a shared one counted once."},
        {"exported_bytes", "exported_bytes_total", "counter", "Their size."},
    };
    add_family(out, "build_info", "gauge", OF_NODE, "Always 1; the label is the program's version.");
    buffer_add(out, BYTES("stemma_build_info{version=\"" STEMMA_VERSION "\"} 1\n"));
    add_family(out, "start_time_seconds", "gauge", OF_NODE, "When the node started, in Unix time.");
    buffer_printf(out, "stemma_start_time_seconds %" PRId64 "\n", (int64_t)metrics_started(node->metrics));

    struct buffer packed = {0};
    engine_statistics(node->engine, &packed);
    struct tree tree = answer_parse(buffer_bytes(&packed));
    for (size_t i = 0; i < COUNT_OF(totals); i++) {
        add_family(out, totals[i].name, totals[i].type, OF_NODE, totals[i].help);
        buffer_printf(out, "stemma_%s", totals[i].name);
        add_number(out, tree_get(&tree.root, totals[i].key));
    }
    tree_free(&tree);
    buffer_free(&packed);
}

static int add_nodes(struct buffer *out, struct node *node, struct error *error) {
    static const char *const statuses[] = {"up", "silent", "draining", "drained"};
    struct buffer packed = {0};
    int rc = engine_nodes(node->engine, &packed, error);
    struct tree tree = answer_parse(buffer_bytes(&packed));
    msgpack_object_array nodes = answer_list(&tree.root);
    add_family(out, "nodes", "gauge", OF_ALL, "Members of the cluster, by status.");
    for (size_t i = 0; i < COUNT_OF(statuses); i++) {
        size_t count = 0;
        for (size_t each = 0; each < nodes.size; each++)
            count += answer_is(&nodes.ptr[each], "status", statuses[i]);
        buffer_printf(out, "stemma_nodes{status=\"%s\"} %zu\n", statuses[i], count);
    }
    add_family(out, "partitions", "gauge", OF_NODE, "Partitions held, of 256; the label is the node's name.");
    for (size_t each = 0; each < nodes.size; each++)
        if (answer_is(&nodes.ptr[each], "name", engine_name(node->engine)))
            add_sample(out, "partitions", "node", answer_text(&nodes.ptr[each], "name"),
                       tree_get(&nodes.ptr[each], "partitions"));
    tree_free(&tree);
    buffer_free(&packed);
    return rc;
}

static void add_histogram(struct buffer *out, const char *name, const struct latencies *latencies) {
    uint64_t below = 0;
    for (size_t i = 0; i < METRICS_BOUNDS; i++)
        buffer_printf(out, "stemma_operation_seconds_bucket{operation=\"%s\",le=\"%g\"} %" PRIu64 "\n", name,
                      (double)metrics_bounds_ns[i] / 1e9, below += latencies->buckets[i]);
    buffer_printf(out,
                  "stemma_operation_seconds_bucket{operation=\"%s\",le=\"+Inf\"} %" PRIu64 "\n"
                  "stemma_operation_seconds_sum{operation=\"%s\"} %.9f\n"
                  "stemma_operation_seconds_count{operation=\"%s\"} %" PRIu64 "\n",
                  name, latencies->count, name, (double)latencies->sum_ns / 1e9, name, latencies->count);
}

static void add_operations(struct buffer *out, struct metrics *metrics) {
    add_family(out, "operation_seconds", "histogram", OF_NODE, "From a whole HTTP request to its answer.");
    for (size_t i = 0; i < operation_count; i++) {
        struct latencies latencies = metrics_latencies(metrics, &operations[i]);
        if (latencies.count) add_histogram(out, operations[i].name, &latencies);
    }
    add_family(out, "operation_errors_total", "counter", OF_NODE, "Those of the answers that were errors.");
    for (size_t i = 0; i < operation_count; i++)
        buffer_printf(out, "stemma_operation_errors_total{operation=\"%s\"} %" PRIu64 "\n",
                      operations[i].name, metrics_latencies(metrics, &operations[i]).errors);
}

/* Whether it added a series for this name. */
typedef bool series_writer(struct buffer *out, struct bytes name, const msgpack_object *value);

/* In the order of names, so that each scrape has the same ones. Returns the sum of the integers left out. */
static int64_t add_named(struct buffer *out, const msgpack_object *map, series_writer *add) {
    if (!map || map->type != MSGPACK_OBJECT_MAP) return 0;
    msgpack_object_kv *pairs = text_sorted_pairs(map);
    uint64_t rest = 0;
    for (size_t i = 0, added = 0; i < map->via.map.size; i++) {
        struct bytes name = tree_text(&pairs[i].key);
        bool fits =
            name.size && name.size <= MOST_NAME_BYTES && g_utf8_validate_len(name.data, name.size, NULL);
        if (fits && added < MOST_NAMES)
            added += add(out, name, &pairs[i].val);
        else
            rest += (uint64_t)tree_integer(&pairs[i].val, 0);
    }
    free(pairs);
    return (int64_t)rest;
}

static bool add_process(struct buffer *out, struct bytes name, const msgpack_object *live) {
    add_sample(out, "process_instances", "process", name, live);
    return true;
}

static bool add_count(struct buffer *out, struct bytes name, const msgpack_object *total) {
    add_sample(out, "counted", "name", name, total);
    return true;
}

/* Reported texts have no bound worth a label, and are left to `summary`. */
static bool add_spread(struct buffer *out, struct bytes name, const msgpack_object *spread) {
    static const char *const parts[] = {"sum", "min", "max", "count"};
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        if (!tree_get(spread, parts[i])) return false;
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        begin_sample(out, "reported", "name", name);
        buffer_printf(out, ",statistic=\"%s\"}", parts[i]);
        add_number(out, tree_get(spread, parts[i]));
    }
    return true;
}

static void add_summary(struct buffer *out, const msgpack_object *summary) {
    const msgpack_object *instances = tree_get(summary, "instances");
    add_family(out, "instances", "gauge", OF_ALL, "Live instances, by status.");
    for (enum status status = 0; status_is_live(status); status++)
        add_sample(out, "instances", "status", bytes_of(status_name(status)),
                   tree_get(tree_get(instances, "by_status"), status_name(status)));

    add_family(out, "process_instances", "gauge", OF_ALL, "Live instances, by process.");
    msgpack_object others = tree_of_integer(add_named(out, tree_get(instances, "by_process"), add_process));
    if (others.via.i64) add_process(out, BYTES("(other)"), &others);

    add_family(out, "counted", "gauge", OF_ALL, "The totals of self:count, which can also go down.");
    add_named(out, tree_get(summary, "counts"), add_count);
    add_family(out, "reported", "gauge", OF_ALL, "The numbers of self:report, over all live instances.");
    add_named(out, tree_get(summary, "values"), add_spread);
}

static const struct queue_family {
    const char *key, *name, *type, *help;
} queue_families[] = {
    {"depth", "queue_depth", "gauge", "Messages that are not finished."},
    {"unfinished", "queue_unfinished", "gauge",
     "Those of them that a consumer has, or that are backing off."},
    {"bytes", "queue_bytes", "gauge", "The size of the messages that are not finished."},
    {"oldest", "queue_oldest_seconds", "gauge", "The age of the oldest message."},
    {"consumers", "queue_consumers", "gauge", "Consumers that are being served."},
    {"received", "queue_received_total", "counter", "Messages put in."},
    {"finished", "queue_finished_total", "counter", "Messages consumed."},
    {"retried", "queue_retried_total", "counter", "Failed attempts after which a message went back."},
    {"dead", "queue_dead_total", "counter", "Messages that became dead letters."},
    {"discarded", "queue_discarded_total", "counter", "Messages dropped for want of a dead letter queue."},
};

/* A connection's own queue has a new name each time. */
static bool deserves_label(struct bytes path, size_t labelled) {
    if (bytes_equal(path, BYTES(BROKER_DEAD_LETTERS))) return true;
    return labelled < MOST_NAMES && path.size <= MOST_NAME_BYTES &&
           !memmem(path.data, path.size, ":" BROKER_OWNED, 2);
}

/* The rest are summed up, but not their totals, which would fall whenever one of them went. */
static void add_queue_family(struct buffer *out, const struct queue_family *family,
                             msgpack_object_array queues) {
    bool is_age = strcmp(family->key, "oldest") == 0, has_rest = false;
    msgpack_object rest = {.type = MSGPACK_OBJECT_FLOAT64};
    add_family(out, family->name, family->type, OF_ALL, family->help);
    for (size_t i = 0, labelled = 0; i < queues.size; i++) {
        struct bytes path = answer_text(&queues.ptr[i], "path");
        const msgpack_object *value = tree_get(&queues.ptr[i], family->key);
        if (deserves_label(path, labelled)) {
            labelled++;
            if (value || answer_is(&queues.ptr[i], "process", "queue"))
                add_sample(out, family->name, "path", path, value);
        } else {
            has_rest = true;
            rest.via.f64 = is_age ? MAX(rest.via.f64, text_number(value)) : rest.via.f64 + text_number(value);
        }
    }
    if (has_rest && strcmp(family->type, "gauge") == 0)
        add_sample(out, family->name, "path", BYTES("(other)"), &rest);
}

static int add_queues(struct buffer *out, struct node *node, struct error *error) {
    struct buffer packed = {0};
    int rc = queue_figures_pack(node, NO_BYTES, NO_BYTES, MOST_QUEUES, &packed, error);
    struct tree queues = answer_parse(buffer_bytes(&packed));
    for (size_t i = 0; i < COUNT_OF(queue_families); i++)
        add_queue_family(out, &queue_families[i], answer_list(&queues.root));
    tree_free(&queues);
    buffer_free(&packed);
    return rc;
}

int metrics_write_text(struct node *node, struct buffer *out, struct error *error) {
    struct buffer packed = {0};
    struct tree summary;
    int rc = operation_ask(node, ASK_SUMMARY, NO_BYTES, &packed, &summary, error);
    if (rc == 0) {
        add_totals(out, node);
        add_operations(out, node->metrics);
        add_summary(out, &summary.root);
        tree_free(&summary);
        rc = add_nodes(out, node, error);
    }
    if (rc == 0) rc = add_queues(out, node, error);
    buffer_free(&packed);
    return rc;
}
