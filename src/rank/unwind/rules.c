/* Finds the rule for a return address. Application thread. */
#include "rank/unwind/rules.h"

#include "rank/loader/dynamic.h"
#include "rank/unwind/cfi.h"

#include <errno.h>
#include <gnu/libc-version.h>

static void (*_Atomic forget_rules)(void);

struct mg_rule mg_rules_find(uintptr_t return_address)
{
    int saved_errno = errno;
    struct mg_rule rule = { .kind = MG_RULE_NO_CODE };
    struct mg_dynamic module;

    if (mg_dynamic_by_address((const void *)(return_address - 1), &module)) {
        rule = mg_cfi_rule(return_address);
        rule.is_in_libc = mg_dynamic_holds(&module, (uintptr_t)gnu_get_libc_version());
    }
    errno = saved_errno;
    return rule;
}

void mg_rules_watch_loads(void (*forget)(void))
{
    forget_rules = forget;
}

void mg_rules_note_load(void)
{
    void (*forget)(void) = forget_rules;

    if (forget)
        forget();
}
