/* Editing a line at the prompt, with the GNU Readline that the interpreter has loaded. It is not linked here, so a
 * program that embeds the library never gets it. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "binding.h"

#define WEAK __attribute__((weak))
WEAK char *readline(const char *prompt);
WEAK void add_history(const char *line);
WEAK char **rl_completion_matches(const char *word, char *(*next)(const char *, int));
extern WEAK char **(*rl_attempted_completion_function)(const char *, int, int);
extern WEAK int (*rl_event_hook)(void);
extern WEAK const char *rl_completer_word_break_characters, *rl_completer_quote_characters;
extern WEAK char *rl_line_buffer;
extern WEAK int rl_done, rl_attempted_completion_over, rl_completion_append_character, rl_completion_quote_character;

/* Readline's callbacks take no context. */
static lua_State *reader;
static volatile sig_atomic_t interrupted;

static void note_interrupt(int number) { interrupted = true; }

static int stop_if_interrupted(void) {
    if (interrupted) rl_done = true;
    return 0;
}

/* Takes the names from the end of the list on top of the stack. */
static char *next_name(const char *word, int asked_before) {
    lua_Integer left = (lua_Integer)lua_rawlen(reader, -1);
    if (!left) return NULL;
    lua_rawgeti(reader, -1, left);
    char *name = strdup(lua_tostring(reader, -1));
    lua_pop(reader, 1);
    lua_pushnil(reader);
    lua_rawseti(reader, -2, left);
    return name;
}

/* Inside quotes, Readline goes on to complete the names of files. */
static char **complete(const char *word, int start, int end) {
    if (rl_completion_quote_character) return NULL;
    rl_attempted_completion_over = true;
    rl_completion_append_character = '\0';
    lua_pushvalue(reader, 2);
    lua_pushlstring(reader, rl_line_buffer, (size_t)end);
    char **names = lua_pcall(reader, 1, 1, 0) == LUA_OK ? rl_completion_matches(word, next_name) : NULL;
    lua_pop(reader, 1);
    return names;
}

static int can_edit(call *c) {
    lua_pushboolean(c->L, readline && &rl_event_hook && &rl_completion_quote_character && isatty(STDIN_FILENO));
    return 1;
}

/* edit_line(prompt, complete): a line, false after Ctrl-C, or nil at the end of the input. complete(text) lists the
 * names that the text's last word could become. */
static int edit_line(call *c) {
    /* The interpreter's handler stops Lua code, and removes itself when it does. Each line gets it anew. */
    static struct sigaction stop_lua;
    const char *prompt = string_at(c, 1, "prompt", NULL);
    sigaction(SIGINT, &(struct sigaction){.sa_handler = note_interrupt}, reader ? NULL : &stop_lua);
    reader = c->L;
    interrupted = false;
    rl_event_hook = stop_if_interrupted;
    rl_attempted_completion_function = complete;
    rl_completer_word_break_characters = " \t\n\"'.:,;()[]{}+-*/%^#&|~<>=";
    rl_completer_quote_characters = "\"'";
    char *line = readline(prompt);
    if (interrupted) lua_pushboolean(c->L, false);
    else lua_pushstring(c->L, line);
    if (!interrupted && line && *line) add_history(line);
    free(line);
    sigaction(SIGINT, &stop_lua, NULL);
    return 1;
}

const entry editor_functions[] = {
    {"internal.can_edit", 0, .run = can_edit}, {"internal.edit_line", 2, .run = edit_line}, {NULL}};
