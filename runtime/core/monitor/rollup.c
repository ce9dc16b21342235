#include "core/monitor/rollup.h"

#include <endian.h>
#include <math.h>

#include "base/pack.h"
#include "base/record.h"

#define SIGN_BIT (1ULL << 63)

struct bytes rollup_key(struct rollup_key *key, enum rollup_group group, struct bytes name, int part,
                        struct bytes detail) {
    key->text[0] = (char)group;
    key->text[1] = (char)name.size;
    memcpy(key->text + 2, name.data, name.size);
    key->text[2 + name.size] = (char)part;
    memcpy(key->text + 3 + name.size, detail.data, detail.size);
    key->size = 3 + name.size + detail.size;
    return (struct bytes){key->text, key->size};
}

void rollup_empty(struct rollup *rollup) {
    buffer_recycle(&rollup->keys);
    buffer_recycle(&rollup->entries);
}

void rollup_free(struct rollup *rollup) {
    buffer_free(&rollup->keys);
    buffer_free(&rollup->entries);
}

void rollup_add(struct rollup *rollup, struct bytes key, int64_t amount) {
    if (amount == 0) return;
    struct rollup_entry entry = {{NULL, key.size}, rollup->keys.size, amount};
    buffer_add(&rollup->keys, key);
    buffer_append(&rollup->entries, &entry, sizeof entry);
}

void rollup_add_packed(struct rollup *rollup, struct bytes packed, int sign) {
    for (struct record record; record_read(&record, &packed);) {
        struct bytes key = record_bytes(&record);
        rollup_add(rollup, key, sign * (int64_t)record_number(&record));
    }
}

void rollup_add_instance(struct rollup *rollup, struct bytes process, uint32_t version, unsigned status,
                         int sign) {
    struct rollup_key key;
    char detail[5] = {[4] = (char)status};
    _msgpack_store32(detail, version);
    rollup_add(rollup,
               rollup_key(&key, GROUP_INSTANCES, process, PART_NUMBER, (struct bytes){detail, sizeof detail}),
               sign);
}

void rollup_add_sum(struct rollup *rollup, enum rollup_group group, struct bytes name,
                    const msgpack_object *number, int64_t terms) {
    struct rollup_key key;
    bool is_float = !tree_is_integer(number);
    int exponent = 53;
    int64_t whole = is_float ? (int64_t)ldexp(frexp(number->via.f64, &exponent), 53) : number->via.i64;
    int bit = 32 * ROLLUP_UNIT_DIGIT + exponent - 53;
    unsigned __int128 wide = (unsigned __int128)(whole < 0 ? -(uint64_t)whole : (uint64_t)whole) << bit % 32;
    for (char digit = (char)(bit / 32); wide; wide >>= 32, digit++)
        rollup_add(rollup, rollup_key(&key, group, name, PART_DIGIT, (struct bytes){&digit, 1}),
                   (whole < 0 ? -1 : 1) * (int64_t)(uint32_t)wide);
    rollup_add(rollup, rollup_key(&key, group, name, PART_FLOATS, NO_BYTES), is_float);
    rollup_add(rollup, rollup_key(&key, group, name, PART_NUMBER, NO_BYTES), terms);
}

/* The detail sorts as the number does: its nearest float, and then for an integer all of it. */
void rollup_add_extreme(struct rollup *rollup, struct bytes name, const msgpack_object *number) {
    struct rollup_key key;
    bool is_integer = tree_is_integer(number);
    double nearest = is_integer ? (double)number->via.i64 : number->via.f64;
    uint64_t detail[2];
    memcpy(detail, &nearest, sizeof nearest);
    detail[0] = htobe64(detail[0] & SIGN_BIT ? ~detail[0] : detail[0] | SIGN_BIT);
    detail[1] = htobe64(number->via.u64 ^ SIGN_BIT);
    rollup_add(rollup,
               rollup_key(&key, GROUP_VALUES, name, PART_EXTREME,
                          (struct bytes){(char *)detail, is_integer ? 16 : 8}),
               1);
}

msgpack_object rollup_read_extreme(struct bytes key) {
    struct bytes detail = rollup_detail(key);
    uint64_t bits;
    memcpy(&bits, detail.data + detail.size - sizeof bits, sizeof bits);
    bits = be64toh(bits);
    if (detail.size > sizeof bits) return tree_of_integer((int64_t)(bits ^ SIGN_BIT));
    return (msgpack_object){.type = MSGPACK_OBJECT_FLOAT64,
                            .via.u64 = bits & SIGN_BIT ? bits ^ SIGN_BIT : ~bits};
}

static int compare_entries(const void *a, const void *b) {
    return bytes_compare(((const struct rollup_entry *)a)->key, ((const struct rollup_entry *)b)->key);
}

void rollup_settle(struct rollup *rollup) {
    struct rollup_entry *entries = rollup_entries(rollup);
    size_t count = rollup_count(rollup), kept = 0;
    for (size_t i = 0; i < count; i++) entries[i].key.data = rollup->keys.data + entries[i].offset;
    if (count > 1) qsort(entries, count, sizeof *entries, compare_entries);
    for (size_t i = 0; i < count;) {
        struct rollup_entry sum = entries[i];
        while (++i < count && bytes_equal(entries[i].key, sum.key)) sum.amount += entries[i].amount;
        if (sum.amount) entries[kept++] = sum;
    }
    rollup->entries.size = kept * sizeof *entries;
}

static bool are_rivals(struct bytes a, struct bytes b) {
    return rollup_part(a) == PART_EXTREME && rollup_part(b) == PART_EXTREME &&
           bytes_equal(rollup_subject(a), rollup_subject(b));
}

void rollup_collapse(struct rollup *rollup) {
    struct rollup_entry *entries = rollup_entries(rollup);
    size_t count = rollup_count(rollup), kept = 0;
    for (size_t i = 0; i < count; i++) {
        struct bytes key = entries[i].key;
        if (kept && i + 1 < count && are_rivals(entries[kept - 1].key, key) &&
            are_rivals(key, entries[i + 1].key))
            continue;
        entries[kept] = entries[i];
        if (rollup_part(key) == PART_EXTREME) entries[kept].amount = 1;
        kept++;
    }
    rollup->entries.size = kept * sizeof *entries;
}

void rollup_drop_group(struct rollup *rollup, enum rollup_group group) {
    struct rollup_entry *entries = rollup_entries(rollup);
    size_t kept = 0;
    for (size_t i = 0; i < rollup_count(rollup); i++)
        if (rollup->keys.data[entries[i].offset] != (char)group) entries[kept++] = entries[i];
    rollup->entries.size = kept * sizeof *entries;
}

void rollup_pack(const struct rollup *rollup, struct buffer *out) {
    for (size_t i = 0; i < rollup_count(rollup); i++) {
        pack_array(out, 2);
        pack_blob(out, rollup_entries(rollup)[i].key);
        pack_int64(out, rollup_entries(rollup)[i].amount);
    }
}
