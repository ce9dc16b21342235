#include "behaviour/sandbox_pattern.h"

#include <glib.h>

enum { MAX_CHOICES = 200, WORK_PER_CHECK = 4096 };

/* A repeated item that could have matched in another way. */
struct choice {
    const char *item, *item_end; /* Its quantifier is at the end. */
    const char *least, *at;      /* Where its shortest and its present match end. */
    int count;
    uint32_t open;
};

struct matcher {
    lua_State *L;
    struct match *match;
    const char *subject, *subject_end, *pattern_end;
    const char *at, *next; /* In the subject, and in the pattern. */
    size_t work;
    int depth;
    struct choice choices[MAX_CHOICES];
};

static inline void spend(struct matcher *m, size_t work) {
    m->work += work;
    if (LIKELY(m->work < WORK_PER_CHECK)) return;
    m->work = 0;
    guard_check(m->L);
}

/* Whether "%" and this letter match the character. */
static inline bool class_has(char letter, char character) {
    unsigned traits;
    switch (letter | 0x20) {
    case 'a': traits = G_ASCII_ALPHA; break;
    case 'c': traits = G_ASCII_CNTRL; break;
    case 'd': traits = G_ASCII_DIGIT; break;
    case 'g': traits = G_ASCII_GRAPH; break;
    case 'l': traits = G_ASCII_LOWER; break;
    case 'p': traits = G_ASCII_PUNCT; break;
    case 'u': traits = G_ASCII_UPPER; break;
    case 'w': traits = G_ASCII_ALNUM; break;
    case 'x': traits = G_ASCII_XDIGIT; break;
    case 's': return (g_ascii_isspace(character) || character == '\v') == (letter == 's');
    case 'z': return (character == '\0') == (letter == 'z');
    default: return letter == character;
    }
    return ((g_ascii_table[(guchar)character] & traits) != 0) == (letter >= 'a');
}

static bool set_has(const char *set, const char *set_end, char character) {
    bool wanted = set[1] != '^';
    const char *close = set_end - 1;
    for (const char *p = set + (wanted ? 1 : 2); p < close;) {
        bool is_class = *p == '%', is_range = !is_class && p[1] == '-' && p + 2 < close;
        if (is_class   ? class_has(p[1], character)
            : is_range ? (guchar)*p <= (guchar)character && (guchar)character <= (guchar)p[2]
                       : *p == character)
            return wanted;
        p += is_class ? 2 : is_range ? 3 : 1;
    }
    return !wanted;
}

static inline const char *find_item_end(struct matcher *m, const char *item) {
    if (*item == '%') {
        if (item + 1 == m->pattern_end) sandbox_raise(m->L, "malformed pattern (ends with '%%')");
        return item + 2;
    }
    if (*item != '[') return item + 1;
    const char *first = item + (item[1] == '^' ? 2 : 1);
    for (const char *p = first; p < m->pattern_end; p += *p == '%' ? 2 : 1) {
        if (*p != ']' || p == first) continue;
        spend(m, (size_t)(p - item));
        return p + 1;
    }
    sandbox_raise(m->L, "malformed pattern (missing ']')");
}

static inline bool item_matches(struct matcher *m, const char *item, const char *item_end, const char *at) {
    if (at == m->subject_end) return false;
    if (*item == '%') return class_has(item[1], *at);
    if (*item != '[') return *item == *at || *item == '.';
    spend(m, (size_t)(item_end - item));
    return set_has(item, item_end, *at);
}

static bool take_item(struct matcher *m) {
    const char *item = m->next, *item_end = find_item_end(m, item), *at = m->at;
    char quantifier = *item_end;
    bool is_repeated = quantifier == '*' || quantifier == '+' || quantifier == '-' || quantifier == '?';
    m->next = item_end + is_repeated;
    if (!item_matches(m, item, item_end, at)) return is_repeated && quantifier != '+';
    const char *least = at + (quantifier == '+');
    if (quantifier != '-') at++;
    if (quantifier == '*' || quantifier == '+') {
        if (*item == '.') at = m->subject_end;
        while (item_matches(m, item, item_end, at)) at++;
        spend(m, (size_t)(at - least));
    }
    m->at = at;
    if (!is_repeated) return true;
    if (m->depth == MAX_CHOICES) sandbox_raise(m->L, "pattern too complex");
    m->choices[m->depth++] = (struct choice){item, item_end, least, at, m->match->count, m->match->open};
    return true;
}

static bool open_capture(struct matcher *m) {
    struct match *match = m->match;
    if (match->count == PATTERN_MAX_CAPTURES) sandbox_raise(m->L, "too many captures");
    bool is_position = m->next[1] == ')';
    if (!is_position) match->open |= 1U << match->count;
    match->captures[match->count++] = (struct capture){m->at, NULL};
    m->next += is_position ? 2 : 1;
    return true;
}

static bool close_capture(struct matcher *m) {
    struct match *match = m->match;
    if (!match->open) sandbox_raise(m->L, "invalid pattern capture");
    int innermost = 31 - __builtin_clz(match->open);
    match->open &= ~(1U << innermost);
    match->captures[innermost].end = m->at;
    m->next++;
    return true;
}

static bool take_balanced(struct matcher *m) { /* %bxy */
    if (m->pattern_end - m->next < 4) sandbox_raise(m->L, "malformed pattern (missing arguments to '%%b')");
    char opener = m->next[2], closer = m->next[3];
    if (m->at == m->subject_end || *m->at != opener) return false;
    const char *at = m->at + 1;
    size_t depth = 1;
    for (; depth && at < m->subject_end; at++) depth = *at == closer ? depth - 1 : depth + (*at == opener);
    spend(m, (size_t)(at - m->at));
    m->at = at;
    m->next += 4;
    return depth == 0;
}

static bool take_frontier(struct matcher *m) { /* %f[set] */
    const char *set = m->next + 2;
    if (*set != '[') sandbox_raise(m->L, "missing '[' after '%%f' in pattern");
    m->next = find_item_end(m, set);
    return set_has(set, m->next, *m->at) && !set_has(set, m->next, m->at == m->subject ? '\0' : m->at[-1]);
}

static bool take_capture_again(struct matcher *m) { /* %1 */
    int index = m->next[1] - '1';
    if (index < 0 || index >= m->match->count || m->match->open >> index & 1)
        sandbox_raise(m->L, "invalid capture index %%%d", index + 1);
    struct capture capture = m->match->captures[index];
    if (!capture.end || capture.end - capture.start > m->subject_end - m->at) return false;
    size_t size = (size_t)(capture.end - capture.start);
    spend(m, size);
    m->at += size;
    m->next += 2;
    return memcmp(capture.start, m->at - size, size) == 0;
}

/* Moves past one element of the pattern, if it matches. */
static bool advance(struct matcher *m) {
    const char *next = m->next;
    switch (*next) {
    case '(': return open_capture(m);
    case ')': return close_capture(m);
    case '$':
        if (next + 1 != m->pattern_end) break;
        m->next++;
        return m->at == m->subject_end;
    case '%':
        if (next[1] == 'b') return take_balanced(m);
        if (next[1] == 'f') return take_frontier(m);
        if (g_ascii_isdigit(next[1])) return take_capture_again(m);
        break;
    default: break;
    }
    return take_item(m);
}

/* Takes the newest choice that has another way left. */
static bool go_back(struct matcher *m) {
    for (; m->depth; m->depth--) {
        struct choice *choice = &m->choices[m->depth - 1];
        bool is_lazy = *choice->item_end == '-';
        if (is_lazy ? !item_matches(m, choice->item, choice->item_end, choice->at)
                    : choice->at == choice->least)
            continue;
        m->at = choice->at += is_lazy ? 1 : -1;
        m->next = choice->item_end + 1;
        m->match->count = choice->count;
        m->match->open = choice->open;
        if (*choice->item_end == '?') m->depth--;
        return true;
    }
    return false;
}

bool pattern_find(lua_State *L, struct bytes subject, struct bytes pattern, const char *from, bool anchored,
                  const char *not_ending, struct match *match) {
    struct matcher m; /* Not zeroed, for its size. */
    m.L = L;
    m.match = match;
    m.subject = subject.data;
    m.subject_end = subject.data + subject.size;
    m.pattern_end = pattern.data + pattern.size;
    m.work = 0;
    for (const char *start = from, *last = anchored ? from : m.subject_end; start <= last; start++) {
        m.at = start;
        m.next = pattern.data;
        m.depth = match->count = 0;
        match->open = 0;
        bool is_alive = true;
        while (is_alive && m.next < m.pattern_end) {
            spend(&m, 1);
            is_alive = advance(&m) || go_back(&m);
        }
        if (!is_alive || m.at == not_ending) continue;
        match->start = start;
        match->end = m.at;
        return true;
    }
    return false;
}
