/* What a node tells its host, beside answers. */
#ifndef STEMMA_CORE_NOTICE_H
#define STEMMA_CORE_NOTICE_H

#include "base/buffer.h"

enum notice_kind {
    NOTICE_LOG,     /* From self:log or print, or a bug in a handler. */
    NOTICE_STALLED, /* The text is the bug, with file and line. */
    /* Of what is on the watchlist: the text is a new status, or at LOG_DEBUG the fields are a step. */
    NOTICE_CHANGE,
};

enum log_level { LOG_DEBUG, LOG_INFO, LOG_WARN, LOG_ERROR };

struct notice {
    enum notice_kind kind;
    enum log_level level;
    int64_t time_ms;
    struct bytes path;
    uint32_t version;
    struct bytes text;   /* A user's: any bytes. */
    struct bytes fields; /* A packed table, or empty. A bug's has `traceback`. */
};

#endif
