/* The `stemma` program. */
#include <signal.h>

#include "cli/commands.h"

int main(int argc, char **argv) {
    signal(SIGPIPE, SIG_IGN); /* A reader that leaves, or a file that may not grow, is an error to report. */
    signal(SIGXFSZ, SIG_IGN);
    return commands_main(argc - 1, argv + 1);
}
