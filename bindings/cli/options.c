#include "cli/options.h"

#include <glib.h>

#include "base/text.h"
#include "base/quote.h"
#include "cli/output.h"

static bool same_name(const char *name, struct bytes word) {
    if (strlen(name) != word.size) return false;
    for (size_t i = 0; i < word.size; i++)
        if ((name[i] == '_' ? '-' : name[i]) != (word.data[i] == '_' ? '-' : word.data[i])) return false;
    return true;
}

static const struct flag *find_flag(const struct command *command, struct bytes name) {
    for (const struct flag *flag = command->flags; flag && flag->name; flag++)
        if (same_name(flag->name, name)) return flag;
    return NULL;
}

static bool is_option(const char *word) { return word[0] == '-' && word[1] && !g_ascii_isdigit(word[1]); }

static bool is_duration(const char *word) { return g_ascii_isdigit(word[0]); }

/* `next` is the word that follows, or NULL. It becomes the value if one is wanted. */
static int take_option(const struct command *command, const char *text, const char *next, struct given *given,
                       struct error *error) {
    const char *equals = strchr(text, '=');
    struct bytes name = {text, equals ? (size_t)(equals - text) : strlen(text)};
    const struct flag *flag =
        text[1] == '-' ? find_flag(command, (struct bytes){text + 2, name.size - 2}) : NULL;
    *given = (struct given){flag, equals ? equals + 1 : "true"};
    if (!flag) return error_set(error, STEMMA_BAD_VALUE, "unknown option %s", quote_text(name).text);
    if (equals && !flag->value)
        return error_set(error, STEMMA_BAD_VALUE, "%.*s takes no value", BYTES_ARGS(name));
    if (equals || !flag->value || (flag->value[0] == '[' && !(next && is_duration(next)))) return 0;
    if (!next || strncmp(next, "--", 2) == 0)
        return error_set(error, STEMMA_BAD_VALUE, "%s needs a value: %s %s", text, text, flag->value);
    given->value = next;
    return 0;
}

static int check_operands(const struct command *command, const struct command_line *line,
                          struct error *error) {
    size_t most = 0;
    const char *optional = strchrnul(command->operands, '[');
    for (const char *at = command->operands; *at; most++) {
        int size = (int)strcspn(at, " ");
        if (most == line->operand_count && at < optional)
            return error_set(error, STEMMA_BAD_VALUE, "%.*s is missing", size, at);
        at += size + (at[size] == ' ');
    }
    if (line->operand_count <= most) return 0;
    return error_set(error, STEMMA_BAD_VALUE, "%s is one argument too many",
                     quote_text(bytes_of(line->operands[most])).text);
}

static void add_usage(struct buffer *out, const struct command *command) {
    buffer_printf(out, "usage: stemma %s%s%s%s\n", command->name, *command->operands ? " " : "",
                  command->operands, command->flags ? " [OPTIONS]" : "");
}

static bool sets_limit(const struct flag *flag) {
    return flag && flag->value && strcmp(flag->name, "limit") == 0 && strchr(flag->value, '=');
}

static void options_help(const struct command *command, struct buffer *out) {
    struct buffer cells = {0};
    add_usage(out, command);
    buffer_printf(out, "\n%s\n%s", command->help, command->flags ? "\nOptions:\n" : "");
    for (const struct flag *flag = command->flags; flag && flag->name; flag++) {
        char *name = g_strdelimit(g_strdup(flag->name), "_", '-');
        buffer_printf(&cells, "  --%s%s%s\t%s\n", name, flag->value ? " " : "",
                      flag->value ? flag->value : "", flag->help);
        g_free(name);
    }
    text_columns(out, buffer_bytes(&cells));
    if (sets_limit(find_flag(command, BYTES("limit")))) {
        cells.size = 0;
        settings_describe_limits(&cells);
        buffer_printf(out, "\nLimits, with their defaults:\n");
        text_columns(out, buffer_bytes(&cells));
    }
    buffer_printf(out, "\nExample:\n  %s\n", command->example);
    buffer_free(&cells);
}

int options_read(const struct command *command, int argc, char **argv, struct command_line *line,
                 struct error *error) {
    *line = (struct command_line){0};
    bool options_end = false;
    for (int at = 1; at < argc; at++) {
        const char *word = argv[at], *next = at + 1 < argc ? argv[at + 1] : NULL;
        if (line->operand_count + 1 == OPTIONS_MOST || line->given_count == OPTIONS_MOST)
            return error_set(error, STEMMA_BAD_VALUE, "too many arguments");
        if (options_end || !is_option(word)) {
            line->operands[line->operand_count++] = word;
        } else if (strcmp(word, "--") == 0) {
            options_end = true;
        } else if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0) {
            line->wants_help = true;
        } else {
            if (take_option(command, word, next, &line->given[line->given_count], error))
                return STEMMA_BAD_VALUE;
            at += line->given[line->given_count++].value == next;
        }
    }
    return check_operands(command, line, error);
}

int options_parse(const struct command *command, int argc, char **argv, struct command_line *line) {
    struct error error;
    struct buffer text = {0};
    int rc = options_read(command, argc, argv, line, &error);
    if (line->wants_help) {
        options_help(command, &text);
        return output_answer(&text);
    }
    if (rc == 0) return OPTIONS_GO_ON;
    output_error(&error);
    add_usage(&text, command);
    buffer_printf(&text, "See `stemma %s --help`.\n", command->name);
    output_aside(&text);
    return EXIT_USAGE;
}

const char *options_value(const struct command_line *line, const char *name) {
    for (size_t i = line->given_count; i--;)
        if (same_name(line->given[i].flag->name, bytes_of(name))) return line->given[i].value;
    return NULL;
}

static int set_limit(struct settings *settings, const char *pair, struct error *error) {
    const char *equals = strchr(pair, '=');
    if (!equals)
        return error_set(error, STEMMA_BAD_VALUE, "expected NAME=VALUE, such as step_time=10s, got %s",
                         quote_text(bytes_of(pair)).text);
    msgpack_object name = tree_of_text((struct bytes){pair, (size_t)(equals - pair)});
    msgpack_object value = tree_of_text(bytes_of(equals + 1));
    return settings_set_limit(settings, &name, &value, error);
}

/* A URL may hold a password, so no error repeats it. */
static int set_database(struct settings *settings, const char *pair, struct error *error) {
    size_t size = strcspn(pair, "=:");
    if (pair[size] != '=')
        return error_set(error, STEMMA_BAD_VALUE, "expected NAME=URL, such as bank=sqlite:bank.db");
    msgpack_object_kv named = {tree_of_text((struct bytes){pair, size}),
                               tree_of_text(bytes_of(pair + size + 1))};
    return settings_set_databases(
        settings, &(msgpack_object){.type = MSGPACK_OBJECT_MAP, .via.map = {1, &named}}, error);
}

int options_settings(const struct command_line *line, struct settings *settings, struct error *error) {
    static const char *const names[] = {"data",    "store",        "node",          "nodes", "anywhere",
                                        "workers", "virtual_time", "verify_replay", "seed"};
    for (const struct given *given = line->given; given < line->given + line->given_count; given++) {
        msgpack_object value = tree_of_text(bytes_of(given->value));
        int rc = sets_limit(given->flag) ? set_limit(settings, given->value, error) : 0;
        if (strcmp(given->flag->name, "database") == 0) rc = set_database(settings, given->value, error);
        for (size_t i = 0; i < COUNT_OF(names); i++)
            if (same_name(names[i], bytes_of(given->flag->name)))
                rc = settings_set(settings, bytes_of(names[i]), &value, error);
        if (rc) return error_prefix(error, "--%s", given->flag->name);
    }
    return 0;
}
