/* LIKE, as an automaton with a bit for each state: in state N, N symbols of the pattern have matched. */
#include "broker/selector_parts.h"

enum { MAX_WORDS = SELECTOR_MAX_PATTERN_BYTES / 64 + 1, BYTE_VALUES = 256 };

struct like {
    unsigned words, last;
    uint64_t open[MAX_WORDS];   /* States before a "%", which any byte leaves as they are. */
    uint64_t inside[MAX_WORDS]; /* States after a "_", which the rest of its character leaves so. */
    uint64_t entered[];         /* For each byte, the states that it leads into. */
};

static bool continues_character(unsigned byte) { return (byte & 0xc0) == 0x80; }
static void add_state(uint64_t *states, unsigned state) { states[state / 64] |= 1ULL << state % 64; }
static bool has_state(const uint64_t *states, unsigned state) { return states[state / 64] >> state % 64 & 1; }

static bool has_at(struct bytes pattern, size_t at, struct bytes part) {
    return part.size && pattern.size - at >= part.size &&
           memcmp(pattern.data + at, part.data, part.size) == 0;
}

static void add_byte(struct like *like, unsigned byte) {
    add_state(like->entered + byte * like->words, like->last);
}

struct like *like_compile(struct bytes pattern, struct bytes escape) {
    unsigned words = (unsigned)pattern.size / 64 + 1;
    struct like *like = memory_zeroed(sizeof *like + sizeof(uint64_t) * BYTE_VALUES * words);
    like->words = words;
    for (size_t at = 0; at < pattern.size; at++) {
        bool escaped = has_at(pattern, at, escape);
        if (escaped) at += escape.size;
        bool many = has_at(pattern, at, BYTES("%")), one = has_at(pattern, at, BYTES("_"));
        if (escaped && !many && !one && !has_at(pattern, at, escape)) {
            free(like);
            return NULL;
        }
        if (many && !escaped) {
            add_state(like->open, like->last);
            continue;
        }
        like->last++;
        if (escaped || !one) {
            add_byte(like, (unsigned char)pattern.data[at]);
            continue;
        }
        add_state(like->inside, like->last);
        for (unsigned byte = 0; byte < BYTE_VALUES; byte++)
            if (!continues_character(byte)) add_byte(like, byte);
    }
    return like;
}

bool like_match(const struct like *like, struct bytes text) {
    uint64_t states[MAX_WORDS] = {1}, alive = 1;
    for (size_t at = 0; at < text.size && alive; at++) {
        unsigned byte = (unsigned char)text.data[at];
        const uint64_t *entered = like->entered + byte * like->words;
        uint64_t carry = alive = 0;
        for (unsigned i = 0; i < like->words; i++) {
            uint64_t before = states[i];
            uint64_t staying = like->open[i] | (continues_character(byte) ? like->inside[i] : 0);
            alive |= states[i] = ((before << 1 | carry) & entered[i]) | (before & staying);
            carry = before >> 63;
        }
    }
    return has_state(states, like->last);
}
