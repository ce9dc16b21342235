#include "store/sqlite/gather.h"

/* SQLite's own VFS takes less than 128 KiB at a time. */
enum { MOST_BYTES = 124 << 10 };

static struct gather *gather_of(sqlite3_file *file) {
    return CONTAINER_OF(file->pMethods, struct gather, methods);
}

static int flush(sqlite3_file *file) {
    struct gather *self = gather_of(file);
    int size = (int)self->unwritten.size;
    self->unwritten.size = 0;
    return size ? self->plain->xWrite(file, self->unwritten.data, size, self->offset) : SQLITE_OK;
}

int gather_write(sqlite3_file *file, const void *data, int size, sqlite3_int64 offset) {
    struct gather *self = gather_of(file);
    bool follows = offset == self->offset + (int64_t)self->unwritten.size;
    int rc = follows && self->unwritten.size + (size_t)size <= MOST_BYTES ? SQLITE_OK : flush(file);
    if (rc) return rc;
    if (self->unwritten.size == 0) self->offset = offset;
    buffer_append(&self->unwritten, data, (size_t)size);
    return SQLITE_OK;
}

int gather_read(sqlite3_file *file, void *data, int size, sqlite3_int64 offset) {
    int rc = flush(file);
    return rc ? rc : gather_of(file)->plain->xRead(file, data, size, offset);
}

static int gather_truncate(sqlite3_file *file, sqlite3_int64 size) {
    int rc = flush(file);
    return rc ? rc : gather_of(file)->plain->xTruncate(file, size);
}

static int gather_sync(sqlite3_file *file, int flags) {
    int rc = flush(file);
    return rc ? rc : gather_of(file)->plain->xSync(file, flags);
}

static int gather_size(sqlite3_file *file, sqlite3_int64 *size) {
    int rc = flush(file);
    return rc ? rc : gather_of(file)->plain->xFileSize(file, size);
}

/* A database that is not synced, as a backup's is not, still gets this at each commit. */
static int gather_control(sqlite3_file *file, int operation, void *argument) {
    int rc = operation == SQLITE_FCNTL_SYNC ? flush(file) : SQLITE_OK;
    return rc ? rc : gather_of(file)->plain->xFileControl(file, operation, argument);
}

/* What is unwritten by now belongs to a transaction that was given up. */
static int gather_close(sqlite3_file *file) {
    struct gather *self = gather_of(file);
    buffer_free(&self->unwritten);
    return self->plain->xClose(file);
}

void gather_install(struct gather *gather, sqlite3_file *file) {
    *gather = (struct gather){.methods = *file->pMethods, .plain = file->pMethods};
    gather->methods.xRead = gather_read;
    gather->methods.xWrite = gather_write;
    gather->methods.xTruncate = gather_truncate;
    gather->methods.xSync = gather_sync;
    gather->methods.xFileSize = gather_size;
    gather->methods.xFileControl = gather_control;
    gather->methods.xClose = gather_close;
    file->pMethods = &gather->methods;
}
