#include "cli/new.h"

#include <errno.h>
#include <glib.h>

#include "base/embedded.h"
#include "base/text.h"
#include "cli/manual.h"
#include "cli/output.h"

const struct command new_command = {
    .name = "new",
    .operands = "NAME",
    .help =
        "Make a project in the folder NAME, which must be new or empty: a process, its Busted spec, and the\n"
        "types that give an editor completion.",
    .example = "stemma new shop",
};

/* Which embedded files go where in the project. */
static const struct {
    const char *from, *to;
} parts[] = {
    {"bindings/cli/template/", ""}, {"bindings/host/types/", ".types"}, {"bindings/host/lua/", ".types"}};

static int check_empty(const char *folder, struct error *error) {
    GDir *listing = g_dir_open(folder, 0, NULL);
    bool is_taken = listing ? g_dir_read_name(listing) != NULL : g_file_test(folder, G_FILE_TEST_EXISTS);
    if (listing) g_dir_close(listing);
    if (!*folder) return error_set(error, STEMMA_BAD_VALUE, "the name is empty");
    return is_taken ? error_set(error, STEMMA_EXISTS, "%s is there already, and is no empty folder", folder)
                    : 0;
}

static int write_file(const char *folder, const char *below, const char *name, struct bytes text,
                      struct error *error) {
    char *path = g_build_filename(folder, below, name, NULL), *parent = g_path_get_dirname(path);
    GError *failure = NULL;
    int rc = 0;
    if (g_mkdir_with_parents(parent, 0777))
        rc = error_set(error, STEMMA_FAILED, "cannot make %s: %s", parent, g_strerror(errno));
    else if (!g_file_set_contents(path, text.data, (gssize)text.size, &failure))
        rc = error_set(error, STEMMA_FAILED, "%s", failure->message);
    g_clear_error(&failure);
    g_free(path);
    g_free(parent);
    return rc;
}

/* Appends a line of Lua that names a folder of modules: the build's own if this program is in one. */
static void add_modules(struct buffer *out, const char *variable, const char *installed) {
    char *program = g_file_read_link("/proc/self/exe", NULL),
         *beside = g_path_get_dirname(program ? program : "/");
    char *built = g_build_filename(beside, "lua", "stemma", NULL);
    char *folder =
        g_canonicalize_filename(g_file_test(built, G_FILE_TEST_IS_DIR) ? "lua" : installed, beside);
    msgpack_object text = tree_of_text(bytes_of(folder));
    buffer_printf(out, "local %s = ", variable);
    text_value_line(out, &text, SIZE_MAX);
    buffer_printf(out, "\n");
    g_free(program);
    g_free(beside);
    g_free(built);
    g_free(folder);
}

static int write_busted(const char *folder, struct error *error) {
    struct buffer text = {0};
    buffer_printf(&text,
                  "-- Where stemma.testing was when this was made. Lua's own paths are searched next.\n");
    add_modules(&text, "modules", MODULES_FROM_PROGRAM);
    add_modules(&text, "native", NATIVE_FROM_PROGRAM);
    buffer_printf(&text, "\nreturn {\n  _all = {\n    lua = \"lua5.4\",\n"
                         "    lpath = modules .. \"/?.lua;\" .. modules .. \"/?/init.lua\",\n"
                         "    cpath = native .. \"/?.so\",\n  },\n}\n");
    int rc = write_file(folder, "", ".busted", buffer_bytes(&text), error);
    buffer_free(&text);
    return rc;
}

static int write_project(const char *folder, struct error *error) {
    int rc = check_empty(folder, error);
    for (const struct embedded_file *file = embedded_files; file->name; file++)
        for (size_t i = 0; !rc && i < COUNT_OF(parts); i++)
            if (g_str_has_prefix(file->name, parts[i].from))
                rc = write_file(folder, parts[i].to, file->name + strlen(parts[i].from),
                                (struct bytes){file->data, file->size}, error);
    return rc ? rc : write_busted(folder, error);
}

int new_main(int argc, char **argv) {
    struct command_line line;
    int status = options_parse(&new_command, argc, argv, &line);
    if (status != OPTIONS_GO_ON) return status;
    struct error error;
    if (write_project(line.operands[0], &error)) {
        output_error(&error);
        return error.code == STEMMA_BAD_VALUE ? EXIT_USAGE : EXIT_FAILURE;
    }
    struct buffer text = {0};
    buffer_printf(&text, "Made the project. To run it, and then its spec:\n\n  cd ");
    manual_add_word(&text, bytes_of(line.operands[0]));
    buffer_printf(&text, "\n  stemma run .\n  busted\n");
    return output_answer(&text);
}
