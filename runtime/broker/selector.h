/* Message selectors: the SQL-92 subset of JMS, over a message's headers, with three-valued logic.
 * A header whose text spells a number, "true" or "false" counts as that beside one, since STOMP has only
 * text. Threads: a compiled selector never changes, so any number may match at once. */
#ifndef STEMMA_BROKER_SELECTOR_H
#define STEMMA_BROKER_SELECTOR_H

#include "base/error.h"

struct selector;

/* `bad_value`, naming the place, if it is wrong or too large. Blank text gives NULL, which accepts all. */
int selector_compile(struct bytes text, struct selector **selector, struct error *error);
/* `headers` is a packed map, or nil, or no bytes. False also if the condition is unknown. */
bool selector_match(const struct selector *selector, struct bytes headers);
void selector_free(struct selector *selector);

#endif
