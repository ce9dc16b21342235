#include <endian.h>
#include <math.h>
#include <stdio.h>

#include "base/pack.h"
#include "base/quote.h"
#include "core/monitor/rollup.h"
#include "store/store.h"

/* Leaves every digit but the highest from 0 up to 2^32. */
static void carry(int64_t *digits) {
    for (size_t i = 0; i + 1 < ROLLUP_DIGITS; i++) {
        digits[i + 1] += digits[i] >> 32;
        digits[i] &= UINT32_MAX;
    }
}

static void pack_sum(struct buffer *out, int64_t *digits, bool has_floats) {
    carry(digits);
    bool negative = digits[ROLLUP_DIGITS - 1] < 0;
    for (size_t i = 0; negative && i < ROLLUP_DIGITS; i++) digits[i] = -digits[i];
    carry(digits);
    long double size = 0;
    for (int i = 0; i < ROLLUP_DIGITS; i++)
        if (digits[i]) size += ldexpl((long double)digits[i], 32 * (i - ROLLUP_UNIT_DIGIT));
    if (has_floats || size >= 0x1p63L + negative) {
        pack_double(out, (double)(negative ? -size : size));
        return;
    }
    uint64_t whole = (uint64_t)digits[ROLLUP_UNIT_DIGIT + 1] << 32 | (uint64_t)digits[ROLLUP_UNIT_DIGIT];
    pack_int64(out, (int64_t)(negative ? -whole : whole));
}

/* The entries of one name. */
struct span {
    const struct rollup_entry *first, *end;
};

struct figures {
    int64_t digits[ROLLUP_DIGITS], terms;
    bool has_floats;
    struct bytes least, greatest;
};

static void read_figures(struct span span, struct figures *figures) {
    *figures = (struct figures){0};
    for (const struct rollup_entry *entry = span.first; entry < span.end; entry++) {
        int part = rollup_part(entry->key);
        if (part == PART_DIGIT)
            figures->digits[(unsigned char)rollup_detail(entry->key).data[0] % ROLLUP_DIGITS] = entry->amount;
        if (part == PART_NUMBER) figures->terms = entry->amount;
        if (part == PART_EXTREME && !figures->least.size) figures->least = entry->key;
        if (part == PART_EXTREME) figures->greatest = entry->key;
        figures->has_floats |= part == PART_FLOATS;
    }
}

static bool names_a_figure(struct bytes text) {
    return bytes_equal(text, BYTES("sum")) || bytes_equal(text, BYTES("min")) ||
           bytes_equal(text, BYTES("max")) || bytes_equal(text, BYTES("count"));
}

static void pack_value(struct buffer *out, struct span span) {
    struct figures figures;
    read_figures(span, &figures);
    bool has_numbers = figures.terms && figures.least.size;
    size_t mark = pack_open(out), count = has_numbers ? 4 : 0;
    if (has_numbers) {
        msgpack_object least = rollup_read_extreme(figures.least),
                       greatest = rollup_read_extreme(figures.greatest);
        pack_text(out, "sum");
        pack_sum(out, figures.digits, figures.has_floats);
        pack_text(out, "min");
        tree_pack(out, &least);
        pack_text(out, "max");
        tree_pack(out, &greatest);
        pack_text(out, "count");
        pack_int64(out, figures.terms);
    }
    for (const struct rollup_entry *entry = span.first; entry < span.end; entry++) {
        if (rollup_part(entry->key) != PART_STRING ||
            (has_numbers && names_a_figure(rollup_detail(entry->key))))
            continue;
        pack_string(out, rollup_detail(entry->key));
        pack_int64(out, entry->amount);
        count++;
    }
    pack_close_map(out, mark, count);
}

static void pack_count(struct buffer *out, struct span span) {
    struct figures figures;
    read_figures(span, &figures);
    pack_sum(out, figures.digits, figures.has_floats);
}

static void pack_population(struct buffer *out, struct span span) {
    int64_t total = 0;
    for (const struct rollup_entry *entry = span.first; entry < span.end; entry++) total += entry->amount;
    pack_int64(out, total);
}

static struct span group_of(const struct rollup *rollup, enum rollup_group group) {
    if (rollup_count(rollup) == 0) return (struct span){NULL, NULL};
    struct span span = {rollup_entries(rollup), rollup_entries(rollup) + rollup_count(rollup)};
    while (span.first < span.end && span.first->key.data[0] != (char)group) span.first++;
    while (span.first < span.end && span.end[-1].key.data[0] != (char)group) span.end--;
    return span;
}

/* Takes off the front those whose keys agree in their first `size` bytes. */
static struct span take_alike(struct span *rest, size_t size) {
    struct span span = {rest->first, rest->first};
    while (span.end < rest->end && span.end->key.size >= size &&
           !memcmp(span.end->key.data, span.first->key.data, size))
        span.end++;
    rest->first = span.end;
    return span;
}

static void pack_by_name(struct buffer *out, const char *label, struct span rest,
                         void (*pack)(struct buffer *, struct span)) {
    pack_text(out, label);
    size_t mark = pack_open(out), count = 0;
    for (; rest.first < rest.end; count++) {
        pack_string(out, rollup_name(rest.first->key));
        pack(out, take_alike(&rest, rollup_subject(rest.first->key).size));
    }
    pack_close_map(out, mark, count);
}

static void pack_by_version(struct buffer *out, struct span rest) {
    pack_text(out, "by_version");
    size_t mark = pack_open(out), count = 0;
    for (; rest.first < rest.end; count++) {
        struct bytes key = rest.first->key;
        uint32_t version;
        char label[LIMITS_NAME_BYTES + 16];
        memcpy(&version, rollup_detail(key).data, sizeof version);
        snprintf(label, sizeof label, "%.*s@%u", BYTES_ARGS(rollup_name(key)), be32toh(version));
        pack_text(out, label);
        pack_population(out, take_alike(&rest, key.size - 1));
    }
    pack_close_map(out, mark, count);
}

static void pack_by_status(struct buffer *out, struct span span) {
    int64_t totals[STATUS_ENDING + 1] = {0};
    for (const struct rollup_entry *entry = span.first; entry < span.end; entry++)
        totals[(unsigned char)entry->key.data[entry->key.size - 1] % COUNT_OF(totals)] += entry->amount;
    pack_text(out, "by_status");
    size_t mark = pack_open(out), count = 0;
    for (enum status status = 0; status_is_live(status); status++) {
        if (!totals[status]) continue;
        pack_text(out, status_name(status));
        pack_int64(out, totals[status]);
        count++;
    }
    pack_close_map(out, mark, count);
}

void summary_pack(const struct rollup *rollup, struct buffer *out) {
    struct span instances = group_of(rollup, GROUP_INSTANCES);
    pack_map(out, 3);
    pack_by_name(out, "values", group_of(rollup, GROUP_VALUES), pack_value);
    pack_by_name(out, "counts", group_of(rollup, GROUP_COUNTS), pack_count);
    pack_text(out, "instances");
    pack_map(out, 4);
    pack_text(out, "total");
    pack_population(out, instances);
    pack_by_status(out, instances);
    pack_by_name(out, "by_process", instances, pack_population);
    pack_by_version(out, instances);
}

static bool is_number(const msgpack_object *object) {
    return tree_is_integer(object) ||
           (object && object->type == MSGPACK_OBJECT_FLOAT64 && isfinite(object->via.f64));
}

static bool is_label(const msgpack_object *object) {
    return object->type == MSGPACK_OBJECT_STR && object->via.str.size <= LIMITS_NAME_BYTES;
}

static void add_string(struct rollup *rollup, struct bytes name, struct bytes text, int64_t amount) {
    struct rollup_key key;
    rollup_add(rollup, rollup_key(&key, GROUP_VALUES, name, PART_STRING, text), amount);
}

static bool is_amount(const msgpack_object *object) {
    return tree_is_integer(object) && object->via.u64 <= UINT32_MAX;
}

static bool add_figures(struct rollup *rollup, struct bytes name, const msgpack_object *value) {
    const msgpack_object *sum = tree_get(value, "sum"), *count = tree_get(value, "count");
    const msgpack_object *least = tree_get(value, "min"), *greatest = tree_get(value, "max");
    bool has_numbers = is_number(sum) && is_amount(count) && is_number(least) && is_number(greatest);
    if (has_numbers && count->via.u64) {
        rollup_add_sum(rollup, GROUP_VALUES, name, sum, count->via.i64);
        rollup_add_extreme(rollup, name, least);
        rollup_add_extreme(rollup, name, greatest);
    }
    for (uint32_t i = 0; i < value->via.map.size; i++) {
        const msgpack_object_kv *pair = &value->via.map.ptr[i];
        if (has_numbers && names_a_figure(tree_text(&pair->key))) continue;
        if (!is_label(&pair->key) || !is_amount(&pair->val)) return false;
        add_string(rollup, name, tree_text(&pair->key), pair->val.via.i64);
    }
    return true;
}

static bool add_value(struct rollup *rollup, struct bytes name, const msgpack_object *value) {
    if (value->type == MSGPACK_OBJECT_MAP) return add_figures(rollup, name, value);
    if (value->type == MSGPACK_OBJECT_BOOLEAN)
        add_string(rollup, name, bytes_of(value->via.boolean ? "true" : "false"), 1);
    if (is_label(value)) add_string(rollup, name, tree_text(value), 1);
    if (!is_number(value)) return value->type == MSGPACK_OBJECT_BOOLEAN || is_label(value);
    rollup_add_sum(rollup, GROUP_VALUES, name, value, 1);
    rollup_add_extreme(rollup, name, value);
    return true;
}

static bool add_count(struct rollup *rollup, struct bytes name, const msgpack_object *count) {
    if (is_number(count)) rollup_add_sum(rollup, GROUP_COUNTS, name, count, 1);
    return is_number(count);
}

static int add_each(struct rollup *rollup, const msgpack_object *map, const char *what,
                    bool (*add)(struct rollup *, struct bytes, const msgpack_object *), struct error *error) {
    if (!map || (map->type == MSGPACK_OBJECT_ARRAY && map->via.array.size == 0)) return 0;
    if (map->type != MSGPACK_OBJECT_MAP)
        return error_set(error, STEMMA_BAD_VALUE, "%s must be a table by name", what);
    for (uint32_t i = 0; i < map->via.map.size; i++) {
        const msgpack_object_kv *pair = &map->via.map.ptr[i];
        if (!is_label(&pair->key) || !add(rollup, tree_text(&pair->key), &pair->val))
            return error_set(error, STEMMA_BAD_VALUE, "%s is not as a summary has it",
                             quote_key_path(what, &pair->key, 1).text);
    }
    return 0;
}

int summary_add_values(struct rollup *rollup, const msgpack_object *values, struct error *error) {
    return add_each(rollup, values, "values", add_value, error);
}

int summary_add_counts(struct rollup *rollup, const msgpack_object *counts, struct error *error) {
    return add_each(rollup, counts, "counts", add_count, error);
}
