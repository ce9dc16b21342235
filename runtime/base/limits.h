/* What one message, step or instance may use. Each is a setting. */
#ifndef STEMMA_BASE_LIMITS_H
#define STEMMA_BASE_LIMITS_H

#include <stddef.h>
#include <stdint.h>

enum {
    LIMITS_MAX_LEVELS = 200, /* The highest setting of message_levels: decoders have a fixed depth. */
    LIMITS_NAME_BYTES = 255, /* Of a process or a message. */
    LIMITS_PATH_BYTES = 16384,
};

struct limits {
    size_t message_bytes;
    unsigned message_levels;
    unsigned path_segments;
    int64_t step_ms; /* Of CPU time. */
    size_t step_bytes;
    size_t mailbox;
    int64_t fault_keep_ms;
    size_t resident; /* Idle durable instances kept in memory; the rest are read back on demand. */
};

#define LIMITS_DEFAULT                                                                                       \
    ((struct limits){.message_bytes = 16 << 20,                                                              \
                     .message_levels = 100,                                                                  \
                     .path_segments = 64,                                                                    \
                     .step_ms = 5000,                                                                        \
                     .step_bytes = 512 << 20,                                                                \
                     .mailbox = 100000,                                                                      \
                     .fault_keep_ms = 30 * 86400000LL,                                                       \
                     .resident = 100000})

#endif
