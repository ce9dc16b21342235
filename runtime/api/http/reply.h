/* An answer or an error as a status and a body. Threads: any. */
#ifndef STEMMA_API_HTTP_REPLY_H
#define STEMMA_API_HTTP_REPLY_H

#include "base/error.h"

enum reply_format { REPLY_JSON, REPLY_MSGPACK };

struct reply {
    unsigned status;
    const char *type;
    const char *const *headers; /* Names and values in turn, then NULL; or NULL. They are not copied. */
    struct buffer body;
};

/* Each replaces all of the reply. With `lenient`, JSON shows as text what it cannot hold. */
void reply_value(struct reply *reply, enum reply_format format, struct bytes packed, bool lenient);
/* With the status that fits its code. */
void reply_packed_error(struct reply *reply, enum reply_format format, struct bytes packed);
void reply_error(struct reply *reply, enum reply_format format, const struct error *error);

#endif
