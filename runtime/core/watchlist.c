#include "core/watchlist.h"

#include "base/path.h"

void watchlist_open(struct watchlist *list) {
    *list = (struct watchlist){.until_ms = INT64_MIN};
    pthread_mutex_init(&list->lock, NULL);
}

void watchlist_close(struct watchlist *list) {
    while (list->count) free(list->paths[--list->count].path);
    pthread_mutex_destroy(&list->lock);
}

bool watchlist_renew(struct watchlist *list, struct bytes path, int64_t now_ms, int64_t until_ms) {
    pthread_mutex_lock(&list->lock);
    size_t at = 0;
    while (at < list->count && !bytes_equal(bytes_of(list->paths[at].path), path)) at++;
    bool was_watched = at < list->count && now_ms < list->paths[at].until_ms;
    if (at == WATCHLIST_PATHS) at--;
    if (at < list->count)
        free(list->paths[at].path);
    else
        list->count++;
    memmove(list->paths + 1, list->paths, at * sizeof *list->paths);
    list->paths[0] = (struct watched){bytes_copy(path), until_ms};
    if (until_ms > list->until_ms) list->until_ms = until_ms;
    pthread_mutex_unlock(&list->lock);
    return was_watched;
}

bool watchlist_has(struct watchlist *list, struct bytes path, bool or_above, int64_t now_ms) {
    bool has = false;
    pthread_mutex_lock(&list->lock);
    for (size_t i = 0; i < list->count && now_ms < list->paths[i].until_ms && !has; i++) {
        struct bytes watched = bytes_of(list->paths[i].path);
        has = or_above ? path_within(path, watched) : bytes_equal(path, watched);
    }
    pthread_mutex_unlock(&list->lock);
    return has;
}
