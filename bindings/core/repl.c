/* What vk.help, vk.info and vk.show ask of the system. */
#include <dirent.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "binding.h"

/* The columns and rows of the terminal on stdout, or nothing. */
static int terminal_size(call *c) {
    struct winsize size;
    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) != 0 || !size.ws_col || !size.ws_row) return 0;
    lua_pushinteger(c->L, size.ws_col);
    lua_pushinteger(c->L, size.ws_row);
    return 2;
}

static void close_folder(void *folder) { closedir(folder); }

/* The names in a folder, less the hidden ones; nothing for a file. */
static int list_folder(call *c) {
    static const object_type folder_type = {"vlakern.Folder", "a folder", close_folder};
    void **folder = push_object(c, &folder_type);
    *folder = opendir(path_at(c, 1));
    if (!*folder) return 0;
    lua_toclose(c->L, -1);
    lua_newtable(c->L);
    lua_Integer count = 0;
    for (const struct dirent *found; (found = readdir(*folder));) {
        if (found->d_name[0] == '.') continue;
        lua_pushstring(c->L, found->d_name);
        lua_rawseti(c->L, -2, ++count);
    }
    return 1;
}

/* CMake describes the build. */
static int build(call *c) {
    lua_pushliteral(c->L, VK_BUILD);
    lua_pushstring(c->L, *VK_CUDA_BUILD ? VK_CUDA_BUILD : NULL);
    return 2;
}

const entry repl_functions[] = {{"internal.terminal_size", 0, .run = terminal_size},
                                {"internal.list_folder", 1, .run = list_folder},
                                {"internal.build", 0, .run = build},
                                {NULL}};
