/* Matches Lua's patterns. Unlike Lua's own matcher it heeds the guard, and its classes are ASCII in any
 * locale. It raises where it comes upon a fault in the pattern. */
#ifndef STEMMA_BEHAVIOUR_SANDBOX_PATTERN_H
#define STEMMA_BEHAVIOUR_SANDBOX_PATTERN_H

#include "behaviour/sandbox_parts.h"

enum { PATTERN_MAX_CAPTURES = 32 };

struct match {
    const char *start, *end;
    int count;     /* Of captures. */
    uint32_t open; /* A bit for each capture that has not been closed. */
    struct capture {
        const char *start, *end; /* A position has no end. */
    } captures[PATTERN_MAX_CAPTURES];
};

/* Finds the first match that starts at `from`, or later unless it is anchored, and does not end at
 * `not_ending`. Both texts have a terminator behind their end, as Lua's strings do. */
bool pattern_find(lua_State *L, struct bytes subject, struct bytes pattern, const char *from, bool anchored,
                  const char *not_ending, struct match *match);

#endif
