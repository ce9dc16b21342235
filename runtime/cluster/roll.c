#include "cluster/roll.h"

#include "base/hash.h"

static void enrol(void *entries, const struct member *member) {
    struct roll_entry entry = {.member = *member};
    entry.member.name = bytes_own(member->name);
    entry.member.terms = bytes_own(member->terms);
    buffer_append(entries, &entry, sizeof entry);
}

int roll_read(struct roll *roll, struct commons *commons, struct error *error) {
    struct buffer entries = {0};
    int rc = commons->members(commons, enrol, &entries, &roll->stamp, error);
    roll->entries = (struct roll_entry *)(void *)entries.data;
    roll->count = entries.size / sizeof *roll->entries;
    if (rc) roll_free(roll);
    return rc;
}

void roll_follow(struct roll *roll, const struct roll *before, int64_t steady_ms) {
    int64_t passed_ms = steady_ms - before->read_ms;
    if (passed_ms > 2L * ROLL_PERIOD_MS) passed_ms = ROLL_PERIOD_MS;
    roll->read_ms = steady_ms;
    for (size_t i = 0; i < roll->count; i++) {
        struct roll_entry *entry = &roll->entries[i];
        const struct roll_entry *old = roll_find(before, entry->member.run);
        if (old && old->member.beats == entry->member.beats) entry->silent_ms = old->silent_ms + passed_ms;
    }
}

/* A join, burial, claim, release or drain raises the stamp, and makes at most one of these differences. */
bool roll_hides_changes(const struct roll *roll, const struct roll *before) {
    uint64_t shown = 0;
    for (size_t i = 0; i < before->count; i++) shown += !roll_find(roll, before->entries[i].member.run);
    for (size_t i = 0; i < roll->count; i++) {
        const struct member *is = &roll->entries[i].member;
        const struct roll_entry *entry = roll_find(before, is->run);
        const struct member *was = entry ? &entry->member : &(struct member){0};
        shown += !entry + (is->draining != was->draining) +
                 (partitions_count(partitions_without(is->leased, was->leased)) > 0) +
                 (partitions_count(partitions_without(was->leased, is->leased)) > 0);
    }
    return !before->count || roll->stamp != before->stamp + shown;
}

void roll_forgive(struct roll *roll) {
    for (size_t i = 0; i < roll->count; i++) roll->entries[i].silent_ms = 0;
}

void roll_free(struct roll *roll) {
    for (size_t i = 0; i < roll->count; i++) {
        free((char *)roll->entries[i].member.name.data);
        free((char *)roll->entries[i].member.terms.data);
    }
    free(roll->entries);
    *roll = (struct roll){0};
}

const struct roll_entry *roll_find(const struct roll *roll, uint64_t run) {
    for (size_t i = 0; i < roll->count; i++)
        if (roll->entries[i].member.run == run) return &roll->entries[i];
    return NULL;
}

const struct roll_entry *roll_named(const struct roll *roll, struct bytes name) {
    for (size_t i = 0; i < roll->count; i++)
        if (bytes_equal(roll->entries[i].member.name, name)) return &roll->entries[i];
    return NULL;
}

bool roll_is_dead(const struct roll_entry *entry) {
    return entry->silent_ms >= (entry->member.connected ? ROLL_LEASE_MS : ROLL_UNPLUGGED_MS);
}

/* Rendezvous hashing by name, so that little moves when one comes or goes, among those that have room. */
static size_t choose(const struct roll *roll, uint32_t partition, const unsigned *counts, unsigned most) {
    size_t best = roll->count;
    uint64_t best_score = 0;
    for (size_t i = 0; i < roll->count; i++) {
        const struct member *member = &roll->entries[i].member;
        uint64_t score = hash_mix(hash_mix(hash_bytes(member->name), partition), 0);
        if (member->draining || counts[i] == most || (best < roll->count && score <= best_score)) continue;
        best = i;
        best_score = score;
    }
    return best;
}

struct partitions roll_unleased(const struct roll *roll) {
    struct partitions free = ALL_PARTITIONS;
    for (size_t i = 0; i < roll->count; i++) free = partitions_without(free, roll->entries[i].member.leased);
    return free;
}

struct partitions roll_share(const struct roll *roll, uint64_t run) {
    const struct roll_entry *entry = roll_find(roll, run);
    unsigned takers = 0;
    for (size_t i = 0; i < roll->count; i++) takers += !roll->entries[i].member.draining;
    if (!entry) return NO_PARTITIONS;
    if (!takers) return partitions_either(entry->member.leased, roll_unleased(roll));
    struct partitions share = NO_PARTITIONS;
    unsigned *counts = memory_zeroed(roll->count * sizeof *counts);
    for (uint32_t partition = 0; partition < STORE_PARTITIONS; partition++) {
        size_t chosen = choose(roll, partition, counts, (STORE_PARTITIONS + takers - 1) / takers);
        counts[chosen]++;
        if (&roll->entries[chosen] == entry) partitions_add(&share, partition);
    }
    free(counts);
    return share;
}

static bool next_line(struct bytes *text, struct bytes *line) {
    const char *end = text->size ? memchr(text->data, '\n', text->size) : NULL;
    if (!end) return false;
    *line = (struct bytes){text->data, (size_t)(end - text->data)};
    *text = (struct bytes){end + 1, text->size - line->size - 1};
    return true;
}

static bool has_line(struct bytes text, struct bytes wanted) {
    for (struct bytes line; next_line(&text, &line);)
        if (bytes_equal(line, wanted)) return true;
    return false;
}

const struct roll_entry *roll_lacking(const struct roll *roll, struct bytes line) {
    for (const struct roll_entry *entry = roll->entries; entry < roll->entries + roll->count; entry++)
        if (entry->member.connected && !has_line(entry->member.terms, line)) return entry;
    return NULL;
}

int roll_check_terms(const struct roll *roll, struct bytes terms, struct error *error) {
    const struct roll_entry *first = roll->entries, *end = first + roll->count;
    while (first < end && !first->member.connected) first++;
    for (struct bytes rest = first < end ? first->member.terms : NO_BYTES, line; next_line(&rest, &line);)
        if (!has_line(terms, line) && !roll_lacking(roll, line))
            return error_set(
                error, STEMMA_REFUSED,
                "this node's config does not fit the cluster: the others, such as %.*s, have %.*s",
                BYTES_ARGS(first->member.name), BYTES_ARGS(line));
    return 0;
}
