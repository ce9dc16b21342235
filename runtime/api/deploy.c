/* Gathers the files of a deploy, from a table or the disk, and the other operations on versions. */
#include "api/deploy.h"

#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <glib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "api/answer.h"
#include "base/check.h"
#include "api/composite.h"

enum { MOST_FILES = 10000, MOST_FILE_BYTES = 16 << 20 };

struct bundle {
    GPtrArray *entries;
    GHashTable *sources; /* From a table: name to struct bytes. */
    char *folder;        /* From the disk. */
};

static bool is_skipped_folder(const char *name) { return name[0] == '.' || strcmp(name, "spec") == 0; }

static bool is_script(const char *name) {
    return name[0] != '.' && g_str_has_suffix(name, ".lua") && !g_str_has_suffix(name, "_spec.lua");
}

/* Whether a name stays below the deploy's folder, and whether a deploy of that folder loads it. */
static bool is_below(const char *name, bool *loaded) {
    char **parts = g_strsplit(name, "/", -1);
    bool below = parts[0] != NULL;
    *loaded = true;
    for (char **part = parts; *part; part++) {
        below = below && **part && strcmp(*part, ".") != 0 && strcmp(*part, "..") != 0;
        *loaded = *loaded && (part[1] ? !is_skipped_folder(*part) : is_script(*part));
    }
    g_strfreev(parts);
    return below;
}

static int add_entry(struct bundle *bundle, const char *name, struct error *error) {
    if (bundle->entries->len == MOST_FILES)
        return error_set(error, STEMMA_LIMIT, "a deploy may have at most %d Lua files", MOST_FILES);
    g_ptr_array_add(bundle->entries, g_strdup(name));
    return 0;
}

static int refuse_file(const char *name, int number, struct error *error) {
    enum error_code code = number == ENOENT || number == ENOTDIR ? STEMMA_NOT_FOUND : STEMMA_BAD_SCRIPT;
    return error_set(error, code, "cannot read %s: %s", name, strerror(number));
}

static int refuse_size(const char *name, struct error *error) {
    return error_set(error, STEMMA_LIMIT, "%s is larger than the %d MiB that a script may be", name,
                     MOST_FILE_BYTES >> 20);
}

static int read_open_file(int file, const char *name, struct buffer *text, struct error *error) {
    struct stat status;
    if (fstat(file, &status) != 0) return refuse_file(name, errno, error);
    if (!S_ISREG(status.st_mode)) return error_set(error, STEMMA_NOT_FOUND, "%s is no regular file", name);
    for (size_t start = text->size; text->size - start <= MOST_FILE_BYTES;) {
        ssize_t got = read(file, buffer_reserve(text, 1 << 16), 1 << 16);
        if (got == 0) return 0;
        if (got < 0 && errno != EINTR) return refuse_file(name, errno, error);
        if (got > 0) text->size += (size_t)got;
    }
    return refuse_size(name, error);
}

static int read_from_disk(void *context, const char *name, struct buffer *text, struct error *error) {
    const struct bundle *bundle = context;
    bool loaded;
    if (!is_below(name, &loaded)) return refuse_file(name, ENOENT, error);
    char *path = g_build_filename(bundle->folder, name, NULL);
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* A named pipe would block. */
    int rc = file < 0 ? refuse_file(path, errno, error) : read_open_file(file, path, text, error);
    if (file >= 0) close(file);
    g_free(path);
    return rc;
}

static int visit_on_disk(struct bundle *bundle, FTS *walk, FTSENT *found, struct error *error) {
    int info = found->fts_info;
    bool is_top = found->fts_level == FTS_ROOTLEVEL;
    if ((info == FTS_D || info == FTS_DNR) && !is_top && is_skipped_folder(found->fts_name))
        return fts_set(walk, found, FTS_SKIP);
    if (info == FTS_DNR) return refuse_file(found->fts_path, found->fts_errno, error);
    if (info == FTS_D || info == FTS_DP || info == FTS_DC || !is_script(found->fts_name)) return 0;
    const char *name = found->fts_path + strlen(bundle->folder);
    return add_entry(bundle, name + (*name == '/'), error);
}

static int gather_folder(struct bundle *bundle, struct error *error) {
    FTS *walk = fts_open((char *[]){bundle->folder, NULL}, FTS_LOGICAL | FTS_NOCHDIR, NULL);
    if (!walk) return refuse_file(bundle->folder, errno, error);
    int rc = 0;
    for (FTSENT *found; !rc && (found = fts_read(walk));) rc = visit_on_disk(bundle, walk, found, error);
    fts_close(walk);
    return rc;
}

static int gather_disk(struct bundle *bundle, struct bytes place, bool walk, struct error *error) {
    bundle->folder = g_strndup(place.data, place.size);
    struct stat status;
    if (stat(bundle->folder, &status) != 0) return refuse_file(bundle->folder, errno, error);
    if (S_ISDIR(status.st_mode)) return walk ? gather_folder(bundle, error) : 0;
    char *file = bundle->folder;
    g_ptr_array_add(bundle->entries, g_path_get_basename(file));
    bundle->folder = g_path_get_dirname(file);
    g_free(file);
    return 0;
}

static int read_from_table(void *context, const char *name, struct buffer *text, struct error *error) {
    const struct bundle *bundle = context;
    const struct bytes *source = g_hash_table_lookup(bundle->sources, name);
    if (!source) return error_set(error, STEMMA_NOT_FOUND, "%s is not among the files", name);
    buffer_add(text, *source);
    return 0;
}

static int gather_table(struct bundle *bundle, struct bytes files, bool load_all, struct error *error) {
    bundle->sources = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    msgpack_object_kv file;
    for (struct packed_pairs pairs = packed_pairs(files); packed_next_pair(&pairs, &file);) {
        struct bytes key = tree_text(&file.key), source = tree_text(&file.val);
        char *name = g_strndup(key.data, key.size);
        g_hash_table_replace(bundle->sources, name, g_memdup2(&source, sizeof source));
        bool loaded;
        if (strlen(name) != key.size || !is_below(name, &loaded) || !g_str_has_suffix(name, ".lua"))
            return check_refuse(&file.key, "a file name such as \"lib/money.lua\"", error);
        if (check_text(&file.val, &source, error)) return error_prefix(error, "the source of %s", name);
        if (source.size > MOST_FILE_BYTES) return refuse_size(name, error);
        if (loaded && load_all && add_entry(bundle, name, error)) return (int)error->code;
    }
    return 0;
}

/* The files that have been read from a bundle on the disk, as the pairs of a map. */
struct collection {
    struct bundle bundle;
    GHashTable *names;
    struct buffer *pairs;
};

static int read_and_collect(void *context, const char *name, struct buffer *text, struct error *error) {
    struct collection *collection = context;
    size_t start = text->size;
    int rc = read_from_disk(&collection->bundle, name, text, error);
    if (rc == 0 && g_hash_table_add(collection->names, g_strdup(name)))
        answer_put_text(collection->pairs, name, (struct bytes){text->data + start, text->size - start});
    return rc;
}

static void ignore_definition(void *context, const struct definition *definition) {
    (void)context, (void)definition;
}

static int collect(struct collection *collection, const struct behaviour *behaviour, struct error *error) {
    struct files files = {.entries = (const char *const *)collection->bundle.entries->pdata,
                          .entry_count = collection->bundle.entries->len,
                          .read = read_and_collect,
                          .context = collection};
    struct buffer text = {0};
    int rc = 0;
    for (size_t i = 0; i < files.entry_count && !rc; i++, text.size = 0)
        rc = read_and_collect(collection, files.entries[i], &text, error);
    buffer_free(&text);
    /* Only loading them tells what they require. What is wrong with them is for the server to say. */
    struct error verdict;
    if (rc == 0) behaviour->examine(&files, &LIMITS_DEFAULT, ignore_definition, NULL, &verdict);
    return rc;
}

static int refuse_empty(struct bytes title, struct error *error) {
    return error_set(error, STEMMA_BAD_SCRIPT, "there is no Lua file to deploy in %.*s", BYTES_ARGS(title));
}

int deploy_collect(const struct behaviour *behaviour, struct bytes place, struct bytes entry,
                   struct buffer *sources, struct buffer *only, struct error *error) {
    struct collection collection = {.bundle.entries = g_ptr_array_new_with_free_func(g_free),
                                    .names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
                                    .pairs = sources};
    struct bundle *bundle = &collection.bundle;
    size_t mark = pack_open(sources);
    int rc = gather_disk(bundle, place, entry.size == 0, error);
    if (rc == 0 && !bytes_equal(bytes_of(bundle->folder), place))
        buffer_add(only, bytes_of(bundle->entries->pdata[0]));
    if (entry.size) g_ptr_array_add(bundle->entries, g_strndup(entry.data, entry.size));
    if (rc == 0)
        rc = bundle->entries->len ? collect(&collection, behaviour, error) : refuse_empty(place, error);
    pack_close_map(sources, mark, g_hash_table_size(collection.names));
    g_hash_table_unref(collection.names);
    g_ptr_array_unref(bundle->entries);
    g_free(bundle->folder);
    return rc;
}

static int compare_names(const void *a, const void *b) {
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static int deploy_bundle(struct node *node, struct bundle *bundle, struct bytes title, struct buffer *out,
                         struct error *error) {
    if (bundle->entries->len == 0) return refuse_empty(title, error);
    g_ptr_array_sort(bundle->entries, compare_names); /* So that the first error is always the same one. */
    struct files files = {.entries = (const char *const *)bundle->entries->pdata,
                          .entry_count = bundle->entries->len,
                          .read = bundle->sources ? read_from_table : read_from_disk,
                          .context = bundle};
    struct tree deployed;
    int rc = engine_deploy(node->engine, &files, out, error);
    if (rc == 0) rc = tree_parse(&deployed, buffer_bytes(out), ANSWER_LEVELS, error);
    if (rc) return rc;
    if (answer_list(&deployed.root).size == 0)
        rc = error_set(error, STEMMA_BAD_SCRIPT, "no process is defined in %.*s; use stemma.process(NAME)",
                       BYTES_ARGS(title));
    tree_free(&deployed);
    return rc;
}

/* Before the node has started nothing could answer, and the start sees to it. A change may have reached a
 * shared store although that went away before it could say so. */
static void upgrade_automatically(struct node *node, const struct caller *caller, int rc) {
    bool may_have_changed = rc == 0 || (rc == STEMMA_UNAVAILABLE && node->store->commons);
    if (node->started && may_have_changed) upgrader_run(node, UPGRADER_ALL, caller->sole);
}

int deploy_files(struct node *node, const struct arguments *arguments, struct buffer *out,
                 struct error *error) {
    const struct argument *files = &arguments->files, *entry = &arguments->entry;
    bool from_table = files->object.type == PACKED_FOLDED;
    struct bundle bundle = {.entries = g_ptr_array_new_with_free_func(g_free)};
    int rc = from_table ? gather_table(&bundle, packed_unfold(&files->object), !entry->given, error)
                        : gather_disk(&bundle, files->text, !entry->given, error);
    if (entry->given) g_ptr_array_add(bundle.entries, g_strndup(entry->text.data, entry->text.size));
    if (rc == 0)
        rc = deploy_bundle(node, &bundle, from_table ? BYTES("these files") : files->text, out, error);
    g_ptr_array_unref(bundle.entries);
    if (bundle.sources) g_hash_table_unref(bundle.sources);
    g_free(bundle.folder);
    upgrade_automatically(node, arguments->caller, rc);
    return rc;
}

int deploy_versions(struct node *node, const struct arguments *arguments, struct buffer *out,
                    struct error *error) {
    return engine_versions(node->engine, arguments->process.text, out, error);
}

int deploy_source(struct node *node, const struct arguments *arguments, struct buffer *out,
                  struct error *error) {
    return engine_source(node->engine, arguments->process.text, (uint32_t)arguments->version.number, out,
                         error);
}

int deploy_rollback(struct node *node, const struct arguments *arguments, struct buffer *out,
                    struct error *error) {
    pack_map(out, 2);
    answer_put_text(out, "process", arguments->process.text);
    answer_put_integer(out, "version", arguments->version.number);
    int rc =
        engine_rollback(node->engine, arguments->process.text, (uint32_t)arguments->version.number, error);
    upgrade_automatically(node, arguments->caller, rc);
    return rc;
}
