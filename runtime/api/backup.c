/* The `backup` operation. */
#include <glib.h>

#include "api/answer.h"
#include "base/check.h"
#include "api/composite.h"

int backup_store(struct node *node, const struct arguments *arguments, struct buffer *out,
                 struct error *error) {
    struct bytes text = arguments->folder.text;
    if (text.size == 0 || memchr(text.data, 0, text.size)) {
        check_refuse(&arguments->folder.object, "the name of a folder", error);
        return error_prefix(error, "backup: folder");
    }
    char *given = bytes_copy(text), *folder = g_canonicalize_filename(given, NULL);
    uint64_t size = 0;
    int rc = node->store->backup(node->store, folder, &size, error);
    pack_map(out, 2);
    answer_put_text(out, "folder", bytes_of(folder));
    answer_put_integer(out, "bytes", (int64_t)size);
    g_free(folder);
    free(given);
    return rc;
}
