#include "cli/serve_watch.h"

#include <fts.h>
#include <sys/stat.h>

#include "api/answer.h"
#include "api/operation.h"

/* An editor saves in several writes, and a checkout in many. */
enum { QUIET_MS = 100, MOST_FOLDERS = 2000 };

static void log_changes(const struct serve_log *log, struct bytes answer) {
    struct tree deployed = answer_parse(answer);
    msgpack_object_array rows = answer_list(&deployed.root);
    struct buffer fields = {0};
    for (uint32_t i = 0; i < rows.size; i++, fields.size = 0) {
        tree_pack(&fields, &rows.ptr[i]);
        if (tree_flag(tree_get(&rows.ptr[i], "changed")))
            serve_log_say(log, LOG_INFO, "deployed", buffer_bytes(&fields));
    }
    buffer_free(&fields);
    tree_free(&deployed);
}

bool serve_watch_deploy(const struct serve_watch *watch, struct buffer *out) {
    struct buffer arguments = {0};
    pack_map(&arguments, 1);
    answer_put_text(&arguments, "files", bytes_of(watch->path));
    bool ok = operation_perform(watch->node, operation_find(BYTES("deploy")), &(struct caller){.local = true},
                                buffer_bytes(&arguments), out);
    if (ok) log_changes(watch->log, buffer_bytes(out));
    buffer_free(&arguments);
    return ok;
}

static void deploy_in_pool(uv_work_t *work) {
    const struct serve_watch *watch = CONTAINER_OF(work, struct serve_watch, work);
    struct buffer answer = {0};
    if (!serve_watch_deploy(watch, &answer))
        serve_log_say(watch->log, LOG_ERROR, "not deployed; nothing has changed", buffer_bytes(&answer));
    buffer_free(&answer);
}

static void on_deployed(uv_work_t *work, int status) {
    (void)status;
    CONTAINER_OF(work, struct serve_watch, work)->deploying = false;
}

static void watch_folders(struct serve_watch *watch);

static void on_quiet(uv_timer_t *timer) {
    struct serve_watch *watch = CONTAINER_OF(timer, struct serve_watch, quiet);
    if (watch->deploying) {
        uv_timer_start(timer, on_quiet, QUIET_MS, 0);
        return;
    }
    watch_folders(watch);
    watch->deploying = true;
    uv_queue_work(timer->loop, &watch->work, deploy_in_pool, on_deployed);
}

/* A name with no dot may be a folder that has come or gone. */
static void on_change(uv_fs_event_t *folder, const char *name, int events, int status) {
    (void)status;
    struct serve_watch *watch = folder->data;
    if (!name || g_str_has_suffix(name, ".lua") || ((events & UV_RENAME) && !strchr(name, '.')))
        uv_timer_start(&watch->quiet, on_quiet, QUIET_MS, 0);
}

static void on_closed(uv_handle_t *handle) { free(handle); }
static void close_folder(void *folder) { uv_close(folder, on_closed); }

static void watch_folder(struct serve_watch *watch, const char *path) {
    uv_fs_event_t *folder = memory_alloc(sizeof *folder);
    uv_fs_event_init(watch->quiet.loop, folder);
    folder->data = watch;
    g_ptr_array_add(watch->folders, folder);
    if (uv_fs_event_start(folder, on_change, path, 0) || watch->folders->len == MOST_FOLDERS)
        serve_log_say_with(watch->log, LOG_WARN, "cannot watch all folders", "from", path);
}

/* The kernel watches one folder at a time. The old watches go last, so that no change falls in between. */
static void watch_folders(struct serve_watch *watch) {
    GPtrArray *old = watch->folders;
    watch->folders = g_ptr_array_new_with_free_func(close_folder);
    bool is_folder = g_file_test(watch->path, G_FILE_TEST_IS_DIR);
    char *top = is_folder ? g_strdup(watch->path) : g_path_get_dirname(watch->path);
    struct stat data = {0};
    stat(watch->node->settings.data, &data);
    FTS *walk = memory_checked(fts_open((char *[]){top, NULL}, FTS_LOGICAL | FTS_NOCHDIR, NULL));
    for (FTSENT *found; watch->folders->len < MOST_FOLDERS && (found = fts_read(walk));) {
        if (found->fts_info != FTS_D) continue;
        bool is_data = found->fts_statp->st_ino == data.st_ino && found->fts_statp->st_dev == data.st_dev;
        if (found->fts_level > FTS_ROOTLEVEL && (is_data || found->fts_name[0] == '.'))
            fts_set(walk, found, FTS_SKIP);
        else
            watch_folder(watch, found->fts_path);
    }
    fts_close(walk);
    g_free(top);
    if (old) g_ptr_array_unref(old);
}

void serve_watch_start(struct serve_watch *watch, uv_loop_t *loop) {
    uv_timer_init(loop, &watch->quiet);
    watch_folders(watch);
}

void serve_watch_stop(struct serve_watch *watch) {
    if (!watch->folders) return;
    g_ptr_array_unref(watch->folders);
    watch->folders = NULL;
    uv_close((uv_handle_t *)&watch->quiet, NULL);
}
