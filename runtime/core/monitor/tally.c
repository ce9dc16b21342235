#include <glib.h>

#include "core/monitor/monitor.h"
#include "core/parts.h"

/* A count only ever grows, so its digits must carry before they overflow. */
#define FULLEST_DIGIT (1LL << 48)

struct tally {
    GTree *stored, *fleeting; /* Of messages, by name. */
};

struct book {
    struct core *core;
    struct instance *instance;
    GTree *tree;
    bool stored;
};

static int compare_names(const void *a, const void *b, void *unused) {
    (void)unused;
    return bytes_compare(message_name(a), message_name(b));
}

static struct tally *tally_of(struct instance *instance) {
    struct extras *extras = instance_extras(instance);
    if (extras->tally) return extras->tally;
    extras->tally = memory_zeroed(sizeof *extras->tally);
    extras->tally->stored = g_tree_new_with_data(compare_names, NULL);
    EACH_ITEM(struct message, entry, instance, LIST_TALLY) g_tree_insert(extras->tally->stored, entry, entry);
    return extras->tally;
}

void tally_free(struct extras *extras) {
    if (!extras->tally) return;
    g_tree_unref(extras->tally->stored);
    if (extras->tally->fleeting) g_tree_unref(extras->tally->fleeting);
    free(extras->tally);
}

static struct bytes key_of(GTreeNode *node) { return message_name(g_tree_node_key(node)); }

/* The first node that is not before the key. */
static GTreeNode *seek(GTree *tree, struct bytes key) {
    _Alignas(struct message) char space[sizeof(struct message) + sizeof(struct rollup_key)];
    struct message *sought = (struct message *)space;
    sought->name_size = (uint16_t)key.size;
    memcpy(sought->bytes, key.data, key.size);
    return g_tree_lower_bound(tree, sought);
}

static struct message *find(GTree *tree, struct bytes key) {
    GTreeNode *node = seek(tree, key);
    return node && bytes_equal(key_of(node), key) ? g_tree_node_key(node) : NULL;
}

static bool has_subject(GTree *tree, struct bytes key) {
    GTreeNode *node = seek(tree, rollup_subject(key));
    return node && bytes_equal(rollup_subject(key_of(node)), rollup_subject(key));
}

/* Gives the amount that it has then. */
static int64_t add(const struct book *book, struct bytes key, int64_t amount) {
    struct message *entry = find(book->tree, key);
    if (!entry) {
        entry = message_new(MESSAGE_ROLLUP, key, NO_BYTES, NO_BYTES);
        g_tree_insert(book->tree, entry, entry);
        if (book->stored) item_add(book->core, book->instance, LIST_TALLY, &entry->item);
    }
    int64_t sum = (int64_t)(entry->number += (uint64_t)amount);
    if (sum == 0) g_tree_remove(book->tree, entry);
    if (book->stored) (sum ? item_touch : item_drop)(book->core, book->instance, &entry->item);
    return sum;
}

/* Nothing new is let in while anything counts as "other": it could be the very one, and be taken away twice.
 */
static bool has_room(const struct book *book, struct bytes variety, bool has_other) {
    const struct message *entry = find(book->tree, variety);
    return !has_other && (!entry || entry->number < ROLLUP_VARIETY);
}

static void add_string(const struct book *book, struct bytes name, struct bytes text, int64_t amount) {
    struct rollup_key own, other, variety;
    struct bytes key = rollup_key(&own, GROUP_VALUES, name, PART_STRING, text);
    struct bytes other_key = rollup_key(&other, GROUP_VALUES, name, PART_STRING, ROLLUP_OTHER);
    struct bytes variety_key = rollup_key(&variety, GROUP_VARIETY, name, PART_STRING, NO_BYTES);
    if (!find(book->tree, key) && !has_room(book, variety_key, find(book->tree, other_key))) key = other_key;
    int64_t sum = add(book, key, amount);
    if (sum == 0 || sum == amount) add(book, variety_key, sum ? 1 : -1);
}

static void add_entry(const struct book *book, struct bytes name, const struct rollup_entry *entry) {
    enum rollup_group group = (enum rollup_group)entry->key.data[0];
    int part = rollup_part(entry->key);
    if (part == PART_STRING) {
        add_string(book, name, rollup_detail(entry->key), entry->amount);
        return;
    }
    struct rollup_key own;
    struct bytes key = rollup_key(&own, group, name, part, rollup_detail(entry->key));
    for (int64_t sum = add(book, key, entry->amount);
         group == GROUP_COUNTS && part == PART_DIGIT && llabs(sum) > FULLEST_DIGIT;) {
        add(book, key, -(sum >> 32) * (1LL << 32));
        own.text[own.size - 1]++;
        sum = add(book, key, sum >> 32);
    }
}

/* Applies the entries of the first one's name, and gives how many those are. */
static size_t add_subject(const struct book *book, const struct rollup_entry *entries, size_t left) {
    struct rollup_key other, variety;
    struct bytes key = entries->key, subject = rollup_subject(key);
    enum rollup_group group = (enum rollup_group)key.data[0];
    if (group == GROUP_INSTANCES) {
        add(book, key, entries->amount);
        return 1;
    }
    struct bytes other_key = rollup_key(&other, group, ROLLUP_OTHER, 0, NO_BYTES);
    struct bytes variety_key = rollup_key(&variety, GROUP_VARIETY, NO_BYTES, group, NO_BYTES);
    if (!has_subject(book->tree, key) && !has_room(book, variety_key, has_subject(book->tree, other_key)))
        key = other_key;
    bool had = has_subject(book->tree, key);
    size_t count = 0;
    for (; count < left && bytes_equal(rollup_subject(entries[count].key), subject); count++)
        add_entry(book, rollup_name(key), &entries[count]);
    if (had != has_subject(book->tree, key)) add(book, variety_key, had ? -1 : 1);
    return count;
}

void tally_apply(struct core *core, struct instance *instance, const struct rollup *change, bool fleeting) {
    struct tally *tally = tally_of(instance);
    if (fleeting && !tally->fleeting) tally->fleeting = g_tree_new_full(compare_names, NULL, free, NULL);
    for (size_t at = 0, count = rollup_count(change); at < count;) {
        const struct rollup_entry *entry = &rollup_entries(change)[at];
        bool stored = !fleeting || entry->key.data[0] == GROUP_COUNTS;
        at += add_subject(&(struct book){core, instance, stored ? tally->stored : tally->fleeting, stored},
                          entry, count - at);
    }
}

static void project(GTree *tree, struct rollup *out) {
    for (GTreeNode *node = g_tree_node_first(tree); node && key_of(node).data[0] != GROUP_VARIETY;
         node = g_tree_node_next(node)) {
        struct bytes key = key_of(node);
        rollup_add(out, key, (int64_t)((struct message *)g_tree_node_key(node))->number);
        if (rollup_part(key) != PART_EXTREME) continue;
        struct rollup_key beyond;
        GTreeNode *next =
            seek(tree, rollup_key(&beyond, GROUP_VALUES, rollup_name(key), PART_EXTREME + 1, NO_BYTES));
        node = g_tree_node_previous(next); /* A tally with values has their variety after them. */
        rollup_add(out, key_of(node), 1);
    }
}

void tally_project(struct instance *instance, struct rollup *out) {
    if (!instance_list(instance, LIST_TALLY) && !EXTRA(instance, tally)) return;
    struct tally *tally = tally_of(instance);
    project(tally->stored, out);
    if (tally->fleeting) project(tally->fleeting, out);
}
