/* Errors: a code that programs branch on, and a message for people, held inline. */
#ifndef STEMMA_BASE_ERROR_H
#define STEMMA_BASE_ERROR_H

#include "base/buffer.h"

enum error_code {
    STEMMA_OK,
    STEMMA_NOT_FOUND,
    STEMMA_ENDED,
    STEMMA_NO_HANDLER,
    STEMMA_TIMEOUT,
    STEMMA_DEADLOCK,
    STEMMA_CANCELLED,
    STEMMA_TERMINATED,
    STEMMA_LOST,
    STEMMA_EXISTS,
    STEMMA_REFUSED,
    STEMMA_FULL,
    STEMMA_BAD_VALUE,
    STEMMA_LIMIT,
    STEMMA_FAILED,
    STEMMA_UNKNOWN_OUTCOME,
    /* Only clients meet the rest. */
    STEMMA_BAD_SCRIPT,  /* A deploy that was turned down. */
    STEMMA_STUCK,       /* Nothing can ever happen that would answer. */
    STEMMA_UNAVAILABLE, /* The store has failed, or the node has stopped. */
};

/* The message of the one `refused` that is not about rights, and that HTTP so gives another status. */
#define ERROR_KEY_REUSED "this idempotency key has been used for another request"
/* Takes the name. */
#define ERROR_NO_BRIDGE "there is no bridge '%.*s' among the `bridges` of the config"

struct error {
    enum error_code code;
    char message[1024];
};

/* As users read it: "not_found". */
const char *error_name(enum error_code code);
/* Both return the code. */
__attribute__((format(printf, 3, 4))) int error_set(struct error *error, enum error_code code,
                                                    const char *format, ...);
__attribute__((format(printf, 2, 3))) int error_prefix(struct error *error, const char *format, ...);

/* Appends the error as a value, {code, message}, with room for `more` pairs that the caller appends. */
void error_pack(struct buffer *out, const struct error *error, unsigned more);

#endif
