#include "cli/move.h"

#include <glib.h>
#include <inttypes.h>

#include "cli/options.h"
#include "cli/output.h"
#include "host/remote.h"
#include "store/sqlite/folder.h"
#include "store/transplant.h"

static const struct command move_command = {
    .name = "move",
    .operands = "",
    .help = "Take all that a stopped server holds from SQLite to a new PostgreSQL database.",
    .example = "stemma move --all --store postgresql://stemma@db.example/stemma",
    .flags = (const struct flag[]){{"all", NULL, "Instances, queues, versions and tokens."},
                                   FLAG_DATA("The server's data folder; by default " REMOTE_DATA "."),
                                   {"store", "URL", "The database."},
                                   {0}}};

bool move_is_of_all(int argc, char **argv) {
    for (int i = 1; i < argc && g_str_equal(argv[0], move_command.name); i++)
        if (g_str_equal(argv[i], "--all")) return true;
    return false;
}

static int move_all(const char *folder, const char *url, uint64_t *instances, struct error *error) {
    char *database = g_build_filename(folder, FOLDER_DATABASE, NULL);
    bool exists = g_file_test(database, G_FILE_TEST_EXISTS);
    g_free(database);
    if (!exists)
        return error_set(error, STEMMA_NOT_FOUND, "there is no store in %s; give the folder with --data",
                         folder);
    struct store *source;
    int rc = store_open_sqlite(folder, &source, error);
    if (rc) return rc == STEMMA_REFUSED ? error_prefix(error, "stop the server first") : rc;
    rc = transplant(source, url, instances, error);
    source->close(source);
    return rc;
}

int move_all_main(int argc, char **argv) {
    struct command_line line;
    int status = options_parse(&move_command, argc, argv, &line);
    if (status != OPTIONS_GO_ON) return status;
    const char *folder = options_value(&line, "data"), *url = options_value(&line, "store");
    uint64_t instances = 0;
    struct error error;
    int rc = url ? move_all(folder ? folder : REMOTE_DATA, url, &instances, &error)
                 : error_set(&error, STEMMA_BAD_VALUE,
                             "move --all: give the database, with --store postgresql://...");
    if (rc) {
        output_error(&error);
        return rc == STEMMA_BAD_VALUE ? EXIT_USAGE : EXIT_FAILURE;
    }
    struct buffer text = {0};
    buffer_printf(&text, "moved all, with %" PRIu64 " live instance%s; now serve with --store\n", instances,
                  instances == 1 ? "" : "s");
    return output_answer(&text);
}
