/* Reads a command's words, and writes its help. An option is `--name`, `--name VALUE` or `--name=VALUE`,
 * anywhere before a `--`; every other word is an operand, also a negative number. */
#ifndef STEMMA_CLI_OPTIONS_H
#define STEMMA_CLI_OPTIONS_H

#include "api/settings.h"

enum { EXIT_USAGE = 2, OPTIONS_GO_ON = -1, OPTIONS_MOST = 64 };

struct flag {
    const char *name; /* Without its dashes. "-" and "_" are the same. */
    /* What its value is called, such as "DIR"; NULL if it takes none. One in brackets is a duration that
     * may be left out. */
    const char *value;
    const char *help;
};

struct command {
    const char *name;
    const char *operands; /* "PATH [PROCESS [INPUT]]": those outside brackets are required. */
    const char *help;
    const char *example;      /* A whole command. */
    const struct flag *flags; /* Ends with a NULL name. */
};

/* It points into argv. */
struct command_line {
    const char *operands[OPTIONS_MOST]; /* NULL beyond the last. */
    size_t operand_count;
    struct given {
        const struct flag *flag;
        const char *value; /* "true" if there is none. */
    } given[OPTIONS_MOST];
    size_t given_count;
    bool wants_help;
};

/* argv[0] is the command's name. Returns OPTIONS_GO_ON, or the exit status once it has printed the help or
 * what is wrong. */
int options_parse(const struct command *command, int argc, char **argv, struct command_line *line);
/* The same, printing nothing. After an error, `line` has what came before it. */
int options_read(const struct command *command, int argc, char **argv, struct command_line *line,
                 struct error *error);
/* The last value of an option, or NULL. */
const char *options_value(const struct command_line *line, const char *name);

/* The options that set up a node, for a command's list. */
/* clang-format off */
#define FLAG_DATA(help) {"data", "DIR", help}
#define FLAG_STORE {"store", "URL", "Keep the store in this PostgreSQL database, with all other nodes that do."}
#define FLAG_CONFIG {"config", "FILE", "Read settings from this Lua file. Options override it."}
#define FLAG_DATABASE {"database", "NAME=URL", "Name a database: postgresql://... or sqlite:FILE. May be repeated."}
#define FLAG_WORKERS {"workers", "N", "Run steps on this many threads; by default, one for each core."}
#define FLAG_VIRTUAL_TIME {"virtual-time", NULL, "Jump to the next timer whenever nothing is under way."}
#define FLAG_VERIFY_REPLAY {"verify-replay", NULL, "Rebuild each durable instance from the store after every step."}
#define FLAG_SEED {"seed", "N", "Make ids and random numbers repeat from run to run."}
#define FLAG_LIMIT {"limit", "NAME=VALUE", "Set one of the limits below. May be repeated."}
/* clang-format on */

/* Applies those of them that were given, in order, and passes over other options. */
int options_settings(const struct command_line *line, struct settings *settings, struct error *error);

#endif
