#include "cli/manual.h"

#include <glib.h>

#include "api/answer.h"
#include "base/text.h"
#include "base/json.h"
#include "cli/present.h"

#define EACH_PARAMETER(operation)                                                                            \
    for (const struct parameter *parameter = (operation)->parameters;                                        \
         parameter < (operation)->parameters + operation_parameter_count(operation); parameter++)

static const char *value_name(const struct parameter *parameter) {
    switch (parameter->type) {
    case ARG_PATH:
    case ARG_SUBTREE: return "PATH";
    case ARG_PROCESS: return "PROCESS";
    case ARG_INTEGER: return "N";
    case ARG_FLAG: return NULL;
    case ARG_DURATION: return "DURATION";
    case ARG_WAIT: return "[DURATION]";
    case ARG_STATUS: return "STATUS";
    case ARG_LEVEL: return "LEVEL";
    default: return "TEXT";
    }
}

static void add_operand(struct buffer *out, const struct parameter *parameter) {
    char *name = g_ascii_strup(parameter->type == ARG_FILES ? "path" : parameter->name, -1);
    buffer_printf(out, "%s", name);
    g_free(name);
}

void manual_add_word(struct buffer *out, struct bytes text) {
    struct buffer safe = {0};
    text_safe(&safe, text);
    buffer_printf(&safe, "%s", "");
    bool plain = safe.size > 0;
    for (size_t i = 0; i < safe.size; i++)
        plain &= g_ascii_isalnum(safe.data[i]) || strchr("/:._%@-", safe.data[i]);
    char *word = plain ? g_strdup(safe.data) : g_shell_quote(safe.data);
    buffer_printf(out, "%s", word);
    g_free(word);
    buffer_free(&safe);
}

struct example {
    struct buffer packed;
    struct tree arguments;
};

static void example_open(struct example *example, const struct operation *operation) {
    struct error error;
    *example = (struct example){0};
    json_to_packed(bytes_of(operation->example), LIMITS_MAX_LEVELS, &example->packed, &error);
    tree_parse(&example->arguments, buffer_bytes(&example->packed), LIMITS_MAX_LEVELS, &error);
}

static void example_close(struct example *example) {
    tree_free(&example->arguments);
    buffer_free(&example->packed);
}

static void add_example_word(struct buffer *out, const struct parameter *parameter,
                             const msgpack_object *value) {
    if (parameter->place == PLACE_OPTION) {
        char *name = g_strdelimit(g_strdup(parameter->name), "_", '-');
        buffer_printf(out, " --%s", name);
        g_free(name);
        if (tree_flag(value)) return;
    }
    struct buffer packed = {0}, json = {0};
    struct error error;
    tree_pack(&packed, value);
    json_from_packed(buffer_bytes(&packed), JSON_LENIENT, &json, &error);
    buffer_printf(out, " ");
    bool is_text = value->type == MSGPACK_OBJECT_STR && parameter->type != ARG_VALUE;
    manual_add_word(out, is_text ? tree_text(value) : buffer_bytes(&json));
    buffer_free(&packed);
    buffer_free(&json);
}

static void describe_operands(struct manual *manual, const struct operation *operation) {
    struct buffer cells = {0};
    buffer_printf(&manual->operands, "%s", "");
    EACH_PARAMETER(operation) {
        if (parameter->place == PLACE_OPTION) break;
        bool optional = parameter->place == PLACE_OPTIONAL;
        buffer_printf(&manual->operands, "%s%s", cells.size ? " " : "", optional ? "[" : "");
        add_operand(&manual->operands, parameter);
        buffer_printf(&manual->operands, "%s", optional ? "]" : "");
        buffer_printf(&cells, "%s  ", cells.size ? "" : "\n\nArguments:\n");
        add_operand(&cells, parameter);
        buffer_printf(&cells, "\t%s%s\n",
                      parameter->type == ARG_FILES ? "A file or a folder." : parameter->help,
                      parameter->type == ARG_VALUE ? " JSON, or @FILE, or - for standard input." : "");
    }
    buffer_printf(&manual->help, "%s", operation->help);
    text_columns(&manual->help, buffer_bytes(&cells));
    if (cells.size) manual->help.data[manual->help.size - 1] = '\0';
    buffer_free(&cells);
}

static void list_flags(struct flag *flag, const struct operation *operation) {
    EACH_PARAMETER(operation) {
        if (parameter->place == PLACE_OPTION)
            *flag++ = (struct flag){parameter->name, value_name(parameter), parameter->help};
        else if (parameter->place == PLACE_OPTIONAL && parameter->type == ARG_SUBTREE)
            *flag++ = (struct flag){parameter->name, "PATH", "The same as the argument."};
    }
    if (present_has_pages(operation)) *flag++ = (struct flag){"all", NULL, "Go through all the pages."};
    if (operation->follows) *flag++ = (struct flag){"once", NULL, "Print what there is, and do not follow."};
    if (operation->method == HTTP_POST)
        *flag++ =
            (struct flag){ENDPOINT_KEY, "KEY", "Make it safe to repeat: with this key it happens once."};
    *flag++ = (struct flag){"json", NULL, "Print JSON."};
    *flag++ = (struct flag)FLAG_URL;
    *flag++ = (struct flag)FLAG_CA_FILE;
    *flag = (struct flag)FLAG_TOKEN_FOLDER;
}

void manual_open(struct manual *manual, const struct operation *operation) {
    *manual = (struct manual){0};
    describe_operands(manual, operation);
    list_flags(manual->flags, operation);
    struct example example;
    example_open(&example, operation);
    buffer_printf(&manual->example, "stemma %s", operation->name);
    EACH_PARAMETER(operation) {
        const msgpack_object *value = tree_get(&example.arguments.root, parameter->name);
        if (value) add_example_word(&manual->example, parameter, value);
    }
    example_close(&example);
    manual->command = (struct command){operation->name, manual->operands.data, manual->help.data,
                                       manual->example.data, manual->flags};
}

void manual_close(struct manual *manual) {
    buffer_free(&manual->operands);
    buffer_free(&manual->help);
    buffer_free(&manual->example);
}

/* With `values`, an example of a call; without, the signature. */
static void add_call(struct buffer *out, const struct operation *operation, const msgpack_object *values) {
    const char *between = "";
    bool in_options = false;
    buffer_printf(out, "%s(", operation->name);
    EACH_PARAMETER(operation) {
        const msgpack_object *value = tree_get(values, parameter->name);
        if (values && !value) continue;
        bool is_option = parameter->place == PLACE_OPTION;
        buffer_printf(out, "%s%s", between, is_option && !in_options ? "{ " : "");
        if (is_option || !values) buffer_printf(out, "%s%s", parameter->name, values ? " = " : "");
        if (values) text_value_line(out, value, SIZE_MAX);
        if (!values && parameter->place == PLACE_OPTIONAL) buffer_printf(out, "?");
        between = ", ";
        in_options = is_option;
    }
    buffer_printf(out, "%s)\n", in_options ? " }" : "");
}

void manual_add_function(struct buffer *out, const struct operation *operation) {
    struct buffer cells = {0};
    add_call(out, operation, NULL);
    buffer_printf(out, "\n%s\n\n", operation->help);
    EACH_PARAMETER(operation)
    buffer_printf(&cells, "  %s\t%s\n", parameter->name, parameter->help);
    text_columns(out, buffer_bytes(&cells));
    buffer_free(&cells);
    struct example example;
    example_open(&example, operation);
    buffer_printf(out, "\nExample:\n  ");
    add_call(out, operation, &example.arguments.root);
    example_close(&example);
}

void manual_add_overview(struct buffer *cells) {
    for (const struct operation *operation = operations; operation < operations + operation_count;
         operation++) {
        const char *stop = strstr(operation->help, ". ");
        int size = stop ? (int)(stop + 1 - operation->help) : (int)strlen(operation->help);
        buffer_printf(cells, "  %s\t%.*s\n", operation->name, size, operation->help);
    }
}
