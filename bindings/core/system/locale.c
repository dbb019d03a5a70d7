/* The calling thread's locale, which Lua's patterns, case changes, comparisons and numbers all follow. */
#include <locale.h>

#include "binding.h"

/* use_locale(locale): takes one that it returned before, or nil for "C". Returns the one that was in use. */
static int use_locale(call *c) {
    bool restoring = lua_islightuserdata(c->L, 1);
    locale_t wanted = restoring ? lua_touserdata(c->L, 1) : newlocale(LC_ALL_MASK, "C", NULL);
    if (!wanted) refuse(c, "out of memory");
    locale_t previous = uselocale(wanted);
    if (restoring) freelocale(previous);
    else lua_pushlightuserdata(c->L, previous);
    return !restoring;
}

const entry locale_functions[] = {{"internal.use_locale", 1, .run = use_locale}, {NULL}};
