/* Walks the stack by rules that the thread has kept. Application thread. */
#include "interpose/paths/walk.h"

#include "base/hash.h"
#include "rank/python/python.h"
#include "rank/rank.h"
#include "rank/unwind/registers.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>

/* Without a limit, the main thread's stack is said to reach down to the heap, which may grow. */
#define LARGEST_STACK_BYTES (UINT64_C(1) << 38)

/* A further kind of rule: the walk ends, and the frames of Python follow. */
enum { RULE_PYTHON = UINT8_MAX };

struct cursor {
    uint64_t pc;
    uintptr_t sp, stack_high;
    uintptr_t fp_slot; /* where the frame pointer has been saved; 0 if it is lost */
    struct mg_check *check;
};

void mg_walker_adopt(struct mg_walker *walker)
{
    int saved_errno = errno;
    pthread_attr_t attributes;
    void *low = NULL;
    size_t bytes = 0;

    if (pthread_getattr_np(pthread_self(), &attributes) == 0) {
        pthread_attr_getstack(&attributes, &low, &bytes);
        pthread_attr_destroy(&attributes);
    }
    walker->stack_high = (uintptr_t)low + bytes;
    walker->stack_low =
        walker->stack_high - (bytes < LARGEST_STACK_BYTES ? bytes : LARGEST_STACK_BYTES);
    errno = saved_errno;
}

void mg_walker_forget_rules(struct mg_walker *walker)
{
    if (walker->rules_used)
        memset(walker->rules, 0, sizeof walker->rules);
    walker->rules_used = 0;
}

MG_INLINE struct mg_kept_rule *slot_of(struct mg_walker *walker, uint64_t pc)
{
    size_t at = pc * MG_HASH_MULTIPLIER >> (64 - MG_WALK_RULE_BITS);

    while (walker->rules[at].return_address != pc && walker->rules[at].return_address)
        at = (at + 1) % MG_LENGTH(walker->rules);
    return &walker->rules[at];
}

static MG_COLD struct mg_kept_rule *learn_rule(struct mg_walker *walker, uint64_t pc)
{
    if (walker->rules_used == MG_LENGTH(walker->rules) * 3 / 4)
        mg_walker_forget_rules(walker);
    struct mg_kept_rule *kept = slot_of(walker, pc);

    /* The address must still mean something after the rank has been killed. */
    mg_rank_note_modules();
    *kept = (struct mg_kept_rule){ pc, mg_rules_find(pc) };
    if (mg_python_owns(pc))
        kept->rule.kind = RULE_PYTHON;
    walker->rules_used++;
    return kept;
}

MG_INLINE const struct mg_rule *rule_for(struct mg_walker *walker, uint64_t pc)
{
    struct mg_kept_rule *kept = slot_of(walker, pc);

    return &(MG_LIKELY(kept->return_address) ? kept : learn_rule(walker, pc))->rule;
}

/* The slot if it lies between this frame and the end of the stack, or else 0. */
MG_INLINE uintptr_t within_stack(const struct cursor *cursor, uintptr_t slot)
{
    return slot >= cursor->sp && slot < cursor->stack_high && slot % sizeof(uint64_t) == 0 ? slot
                                                                                           : 0;
}

/* A slot of 0 reads as 0. */
MG_INLINE uint64_t take(struct cursor *cursor, uintptr_t slot)
{
    if (!slot)
        return 0;
    *cursor->check = (struct mg_check){ (const uint64_t *)slot, *(const uint64_t *)slot };
    return cursor->check++->value;
}

/* Leaves `pc` 0 if it cannot. A frame that counts from its frame pointer may have any size, as with
   alloca. So that pointer is among the checks: an old return address may lie in the new frame. */
MG_INLINE void step(struct cursor *cursor, const struct mg_rule *rule)
{
    uintptr_t base = rule->kind == MG_RULE_FROM_SP ? cursor->sp : take(cursor, cursor->fp_slot);
    uintptr_t cfa = base + (uintptr_t)(intptr_t)rule->cfa;

    if (rule->kind == MG_RULE_THROUGH_FP)
        cfa = take(cursor, within_stack(cursor, cfa));
    uintptr_t slot = within_stack(cursor, cfa + (uintptr_t)(intptr_t)rule->return_address);

    cursor->pc = mg_machine_code_address(take(cursor, slot));
    if (rule->fp_place == MG_FP_AT_CFA)
        cursor->fp_slot = within_stack(cursor, cfa + (uintptr_t)(intptr_t)rule->fp);
    else if (rule->fp_place == MG_FP_AT_FP && rule->kind != MG_RULE_FROM_SP)
        cursor->fp_slot = within_stack(cursor, base + (uintptr_t)(intptr_t)rule->fp);
    else if (rule->fp_place != MG_FP_KEPT)
        cursor->fp_slot = 0;
    cursor->sp = cfa;
}

void mg_walk(struct mg_walker *walker, const struct mg_caller *caller, uint64_t site,
             struct mg_walk *walk)
{
    /* Nothing says where a fiber's stack or a signal stack ends, so no slot of it is read. */
    bool is_own_stack = caller->sp >= walker->stack_low && caller->sp < walker->stack_high;
    struct cursor cursor = { caller->return_address, caller->sp,
                             is_own_stack ? walker->stack_high : 0, (uintptr_t)caller->record,
                             walk->checks };
    size_t depth = 0, own_depth = 0, own_checks = 0; /* the last two without libc's outer frames */

    walk->end = MG_WALK_CUT;
    for (int steps = 0; cursor.pc && steps < MG_PATH_DEPTH; steps++) {
        const struct mg_rule *rule = rule_for(walker, cursor.pc);

        walk->check_count = (size_t)(cursor.check - walk->checks);
        if (rule->kind == MG_RULE_OUTERMOST && own_depth) {
            walk->end = MG_WALK_WHOLE;
            walk->depth = own_depth;
            walk->check_count = own_checks;
            return;
        }
        if (rule->kind == RULE_PYTHON)
            walk->end = MG_WALK_AT_PYTHON;
        if (rule->kind == RULE_PYTHON || rule->kind == MG_RULE_NO_CODE)
            break;
        if (depth || cursor.pc == site)
            walk->frames[depth++] = cursor.pc;
        if (!rule->is_in_libc) {
            own_depth = depth;
            own_checks = walk->check_count;
        }
        if (rule->kind < MG_RULE_FROM_SP)
            break;
        step(&cursor, rule);
    }
    walk->depth = depth;
    walk->check_count = (size_t)(cursor.check - walk->checks);
}
