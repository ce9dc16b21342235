/* MessagePack: C and Lua agree on what is a value, any value can be shown, and it survives a trip through a
 * message and through a snapshot. The input is also read as a snapshot. */
#include <glib.h>

#include "base/json.h"
#include "base/text.h"
#include "behaviour/machine.h"
#include "fuzz.h"

static struct machine *machine;
static struct bytes given;
static struct buffer first, second;

static void check_shown(const struct tree *tree) {
    struct error error;
    first.size = second.size = 0;
    text_value(&first, &tree->root, 0);
    text_value_line(&first, &tree->root, 40);
    assert(g_utf8_validate_len(first.data, first.size, NULL));
    fuzz_checked(json_from_packed(given, JSON_EXACT, &second, &error), &error);
    first.size = second.size = 0;
    assert(json_from_packed(given, JSON_LENIENT, &first, &error) == 0);
    assert(json_to_packed(buffer_bytes(&first), LIMITS_MAX_LEVELS, &second, &error) == 0);
}

static int push_given(lua_State *L) {
    value_push(L, &machine->values, given);
    return 1;
}

static int restore_given(lua_State *L) {
    state_restore(L, given);
    return 1;
}

static uint64_t pack_top(lua_State *L, struct buffer *out) {
    uint64_t hash = 0;
    out->size = 0;
    value_pack(L, &machine->values, lua_gettop(L), "value", out, &hash);
    return hash;
}

static void save_and_restore(lua_State *L) {
    second.size = 0;
    state_save(L, -1, &second);
    state_restore(L, buffer_bytes(&second));
}

/* Replay depends on a value's hash being the same however the value was come by. */
static int check_trips(lua_State *L) {
    uint64_t hash = pack_top(L, &first);
    value_push(L, &machine->values, buffer_bytes(&first));
    assert(pack_top(L, &second) == hash && fuzz_same_value(buffer_bytes(&first), buffer_bytes(&second)));
    state_adopt(L, lua_gettop(L), "state");
    save_and_restore(L);
    assert(pack_top(L, &second) == hash && fuzz_same_value(buffer_bytes(&first), buffer_bytes(&second)));
    return 0;
}

static int check_snapshot(lua_State *L) {
    save_and_restore(L);
    size_t size = second.size;
    save_and_restore(L);
    assert(size > UINT8_MAX || second.size == size); /* In a larger one, the size of a link may differ. */
    return 0;
}

/* False if `read` raises; `check` must not. */
static bool run(lua_CFunction read, lua_CFunction check) {
    lua_State *L = machine->L;
    lua_settop(L, 0);
    lua_pushcfunction(L, check);
    lua_pushcfunction(L, read);
    if (lua_pcall(L, 0, 1, 0) != LUA_OK) return false;
    assert(lua_pcall(L, 1, 0, 0) == LUA_OK);
    state_keep(L);
    return true;
}

void fuzz_one(struct bytes input) {
    if (!machine) machine = machine_open(&LIMITS_DEFAULT);
    given = input;
    struct tree tree;
    struct error error;
    int rc = fuzz_checked(tree_parse(&tree, input, LIMITS_DEFAULT.message_levels, &error), &error);
    if (rc == 0) check_shown(&tree);
    tree_free(&tree);
    if (rc != STEMMA_LIMIT) assert(run(push_given, check_trips) == (rc == 0));
    run(restore_given, check_snapshot);
}
