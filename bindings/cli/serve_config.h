/* How a server is set up: the defaults, then its config file, then its options. Errors are `bad_value`. */
#ifndef STEMMA_CLI_SERVE_CONFIG_H
#define STEMMA_CLI_SERVE_CONFIG_H

#include "api/http/server.h"
#include "api/tls/identity.h"
#include "cli/options.h"
#include "cli/serve_log.h"

enum { SERVE_ADDRESS_BYTES = 512 };

struct serve_config {
    struct settings settings;
    struct server_options http;
    struct serve_log log;
    char listen[SERVE_ADDRESS_BYTES], stomp[SERVE_ADDRESS_BYTES]; /* The second is empty for none. */
    struct identity_files tls;                                    /* Empty for none. */
    bool plaintext, watch;
};

int serve_config_read(struct serve_config *config, const struct command_line *line, struct error *error);
/* For another command: what the same file and options say of the node, but for the file's `data`.
 * Without --config, the file is the program folder's own, if it has one. */
int serve_config_read_node(struct settings *settings, const struct command_line *line, struct error *error);

#endif
