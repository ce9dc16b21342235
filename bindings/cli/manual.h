/* An operation's row as a command, and as help for the command line and the REPL. */
#ifndef STEMMA_CLI_MANUAL_H
#define STEMMA_CLI_MANUAL_H

#include "api/operation.h"
#include "cli/options.h"
#include "host/remote.h"

/* The options that say where the server is. */
/* clang-format off */
#define FLAG_URL {"url", "URL", "The server; by default STEMMA_URL, or else " REMOTE_URL "."}
#define FLAG_CA_FILE {"ca-file", "FILE", "For https, also trust the authorities in this file; by default STEMMA_CA_FILE."}
#define FLAG_TOKEN_FOLDER FLAG_DATA("Where its token is, if STEMMA_TOKEN is not set; by default ./" REMOTE_DATA ".")
/* clang-format on */
static inline struct remote_address manual_address(const struct command_line *line) {
    return (struct remote_address){.url = options_value(line, "url"),
                                   .ca_file = options_value(line, "ca-file"),
                                   .data = options_value(line, "data")};
}

struct manual {
    struct command command;
    struct flag flags[OPERATION_MAX_PARAMETERS + 9];
    struct buffer operands, help, example;
};

void manual_open(struct manual *manual, const struct operation *operation);
void manual_close(struct manual *manual);

/* Appends the help of the operation as a Lua function. */
void manual_add_function(struct buffer *out, const struct operation *operation);
/* Appends a line of cells for each operation, with the first sentence of its help. */
void manual_add_overview(struct buffer *cells);
/* Appends text as one word for a shell. */
void manual_add_word(struct buffer *out, struct bytes text);

#endif
