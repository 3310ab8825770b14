/* Decides whether a refused allocation caused the rank's death. Signal handler.

   `if (!cache) puts("no cache"); if (!input) abort();` and `if (!grid) abort();` look the same
   at run time, but their code differs. So the code after the refused call is emulated twice:
   once with a null result, and once with a valid one. A branch that does not depend on the
   result is taken both ways. If both runs reach the place of the death in the same way, the
   refusal is not the cause. The second run also shows whether the code ever tests the result. */
#include "malloc_guard/aftermath/aftermath.h"

#include "base/compiler.h"
#include "malloc_guard/aftermath/emulator.h"
#include "rank/loader/dynamic.h"
#include "rank/unwind/registers.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

enum { MOST_STEPS = 4096, MOST_PATHS = 48, MOST_ROUNDS = 8, MOST_OPENING_STEPS = 32 };

static const uint8_t argument_registers[] = { MG_ARGUMENT_REGISTERS };
enum { ARGUMENTS = MG_LENGTH(argument_registers) };

struct path {
    struct mg_emulator state;
    uintptr_t pc;
    size_t depth; /* in the refusal's frames */
};

struct outcome {
    bool reached, can_avoid;            /* the place of the death */
    bool tested, exposed, has_returned; /* on a way there */
    bool tested_anywhere;
    bool at_call;                 /* and not at the faulting instruction itself */
    uint64_t operands[ARGUMENTS]; /* of that call, or the address of that instruction's */
    uintptr_t first_call;         /* on the way */
    bool made_given_call;
    uintptr_t faulting_callee; /* of that call, if the fault is in that very function */
};

static struct {
    const struct mg_refusal *refusal;
    const struct mg_death *death;
    struct outcome given, outcome; /* of the run to compare with, and of this one */
    struct path paths[MOST_PATHS];
    uintptr_t branches[MOST_STEPS], forks[MOST_STEPS];
    size_t path_count, branch_count, fork_count, steps;
} search;

static size_t count_of(uint64_t address, const uint64_t *addresses, size_t length)
{
    size_t count = 0;
    for (size_t i = 0; i < length; i++)
        count += addresses[i] == address;
    return count;
}

/* The functions that take a step return false at the end of the path. */
static bool get_away(void)
{
    search.outcome.can_avoid = true;
    return false;
}

static bool arrive(const struct path *path, const uint64_t operands[ARGUMENTS], bool at_call)
{
    for (size_t i = 0; i < ARGUMENTS && !search.outcome.reached; i++)
        search.outcome.operands[i] = operands[i];
    search.outcome.reached = true;
    search.outcome.at_call = at_call;
    search.outcome.has_returned = path->depth > 0;
    search.outcome.tested |= path->state.tested;
    search.outcome.exposed |= path->state.exposed;
    return false;
}

static bool is_slot_of(const char *function, uintptr_t slot)
{
    struct mg_dynamic module;
    struct mg_import import;
    if (!mg_dynamic_by_address((void *)slot, &module))
        return false;
    for (size_t position = 0; mg_dynamic_next_import(&module, &position, &import);)
        if ((uintptr_t)import.slot == slot)
            return strcmp(import.name, function) == 0;
    return false;
}

/* A function may end in a jump to MPI_Abort, and so leave no return address of its own. */
static bool is_fatal_jump(uintptr_t slot)
{
    return search.death->kind == MG_DEATH_MPI_ABORT && is_slot_of("MPI_Abort", slot);
}

/* Whether a function begins by overwriting its first argument, or is abort. */
static bool ignores_first_argument(uintptr_t pc)
{
    static struct mg_emulator state;
    struct mg_instruction op;

    state = (struct mg_emulator){ 0 };
    mg_emulator_forget(&state, pc, true);
    state.registers[argument_registers[0]] = MG_EMULATOR_RESULT;
    for (int i = 0; i < MOST_OPENING_STEPS && mg_instruction_decode(pc, &op); i++, pc = op.next) {
        if (op.flow == MG_FLOW_JUMP_BY_SLOT && is_slot_of("abort", op.target))
            return true;
        if (op.flow != MG_FLOW_ON ||
            (op.in_memory && state.registers[op.base] == MG_EMULATOR_RESULT))
            break;
        mg_emulator_execute(&state, &op);
    }
    for (size_t i = 0; i < MG_EMULATOR_CELLS; i++)
        state.exposed |= state.cells[i].value == MG_EMULATOR_RESULT;
    return !state.tested && !state.exposed &&
           !count_of(MG_EMULATOR_RESULT, state.registers, MG_NO_REGISTER);
}

/* Compilers copy the code that follows a test into both of its branches. */
static bool is_copy_of_fatal_call(const struct mg_instruction *op, uint64_t first_argument)
{
    return search.given.faulting_callee && search.given.faulting_callee == op->target &&
           search.given.operands[0] == first_argument;
}

static bool call(struct path *path, const struct mg_instruction *op)
{
    bool is_fatal = op->flow == MG_FLOW_JUMP_BY_SLOT && is_fatal_jump(op->target);
    uint64_t arguments[ARGUMENTS];

    for (size_t i = 0; i < ARGUMENTS; i++)
        arguments[i] = path->state.registers[argument_registers[i]];

    /* On AArch64, a result that is left in its register looks like the next call's argument. */
    if (argument_registers[0] == MG_RESULT_REGISTER && op->flow == MG_FLOW_CALL &&
        ignores_first_argument(op->target))
        arguments[0] = 0;
    if (count_of(path->pc, search.refusal->frames, MG_MEMORY_FRAMES))
        return get_away(); /* the next round of a loop */
    if (search.death->signal == SIGSEGV && path->pc == search.death->frames[1])
        search.outcome.faulting_callee = op->target;
    if (is_fatal || is_copy_of_fatal_call(op, arguments[0]) ||
        count_of(path->pc, search.death->frames, search.death->frame_count))
        return arrive(path, arguments, true);
    if (!search.outcome.first_call)
        search.outcome.first_call = path->pc;
    search.outcome.made_given_call |= path->pc == search.given.first_call;
    path->state.exposed |= count_of(MG_EMULATOR_RESULT, arguments, ARGUMENTS) > 0;
    mg_emulator_forget(&path->state, path->pc, false);
    return true;
}

static bool go_back(struct path *path)
{
    if (++path->depth == MG_MEMORY_FRAMES || path->state.left_status)
        return get_away();
    path->pc = search.refusal->frames[path->depth];
    path->state.registers[MG_STACK_POINTER] += MG_MACHINE_CALL_BYTES;
    return true;
}

static bool branch(struct path *path, const struct mg_instruction *op)
{
    int holds = mg_emulator_branches(&path->state, op);
    if (holds >= 0 && count_of(path->pc, search.branches, search.branch_count) < MOST_ROUNDS) {
        search.branches[search.branch_count++] = path->pc;
        path->pc = holds ? op->target : path->pc;
        return true;
    }
    if (count_of(path->pc, search.forks, search.fork_count))
        return false;
    search.forks[search.fork_count++] = path->pc;

    /* Both ways wait their turn, so that near places are found before the room runs out. */
    for (int way = 0; way < 2; way++, path->pc = op->target) {
        if (search.path_count == MOST_PATHS)
            return get_away();
        search.paths[search.path_count++] = *path;
    }
    return false;
}

static bool step(struct path *path)
{
    struct mg_instruction op;
    if (++search.steps >= MOST_STEPS || !mg_instruction_decode(path->pc, &op))
        return get_away();
    if (search.death->signal == SIGSEGV && path->pc + 1 == search.death->frames[0])
        return arrive(path, (uint64_t[ARGUMENTS]){ mg_emulator_address(&path->state, &op) },
                      !op.in_memory);

    path->pc = op.flow == MG_FLOW_JUMP ? op.target : op.next;
    if (op.flow == MG_FLOW_CALL)
        return call(path, &op);
    if (op.flow == MG_FLOW_JUMP_BY_SLOT)
        return call(path, &op) && go_back(path);
    if (op.flow == MG_FLOW_UNKNOWN)
        return get_away();
    if (op.flow == MG_FLOW_RETURN)
        return go_back(path);
    if (op.flow == MG_FLOW_BRANCH)
        return branch(path, &op);
    if (op.flow == MG_FLOW_ON)
        mg_emulator_execute(&path->state, &op);
    return true;
}

static struct outcome follow(uint64_t result, const struct outcome *given)
{
    search.outcome = (struct outcome){ 0 };
    search.given = given ? *given : search.outcome;
    search.branch_count = search.fork_count = search.steps = 0;
    search.path_count = 1;
    search.paths[0] = (struct path){ .pc = search.refusal->frames[0] };
    mg_emulator_forget(&search.paths[0].state, 1, true);
    search.paths[0].state.registers[MG_RESULT_REGISTER] = result;
    for (size_t i = 0; i < search.path_count; i++) {
        while (step(&search.paths[i]))
            continue;
        search.outcome.tested_anywhere |= search.paths[i].state.tested;
    }
    return search.outcome;
}

static bool passes_result_on(const struct outcome *refused, const struct outcome *served)
{
    for (size_t i = 0; i < ARGUMENTS; i++) {
        uint64_t a = refused->operands[i], b = served->operands[i];
        bool is_status = mg_emulator_is_known(a) || (i == 0 && refused->has_returned);
        if (a - b == MG_EMULATOR_RESULT || b - a == MG_EMULATOR_RESULT ||
            (a != b && is_status && !refused->can_avoid))
            return true;
    }
    return false;
}

/* Printing a message or a backtrace leaves other numbers in errno. */
static bool is_about_a_file(int error_number)
{
    return error_number == ENOENT || error_number == EACCES || error_number == ENOTDIR ||
           error_number == EISDIR || error_number == ENOSPC || error_number == EROFS;
}

static bool is_in(const struct mg_dynamic *module, const char *function, uint64_t return_address)
{
    const Elf64_Sym *symbol = mg_dynamic_entry(module, function);

    return symbol && return_address - 1 - module->base - symbol->st_value < symbol->st_size;
}

/* Whether operator new threw for this refusal, and the program has left the catch block since. */
static bool exception_was_handled(const struct mg_refusal *refusal)
{
    /* The start of __cxa_eh_globals, as the Itanium C++ ABI lays it out. */
    struct exceptions {
        const void *caught;
        unsigned uncaught;
    };
    struct mg_dynamic runtime;
    uint64_t caller = refusal->frames[0], outer = refusal->frames[1];

    if (refusal->stock.tid != (uint32_t)gettid() ||
        !mg_dynamic_by_address((const void *)caller, &runtime) || !is_in(&runtime, "_Znwm", caller))
        return false;

    /* The nothrow forms catch the exception themselves, and return null. */
    if (is_in(&runtime, "_ZnwmRKSt9nothrow_t", outer) ||
        is_in(&runtime, "_ZnamRKSt9nothrow_t", outer))
        return false;
    const struct exceptions *(*find)(void) = mg_dynamic_first_symbol("__cxa_get_globals");
    return find && !find()->caught && !find()->uncaught;
}

/* Whether the rank evidently went on, and died of something else. */
static bool was_passed_over(const struct mg_refusal *refusal, const struct mg_death *death,
                            int error_number)
{
    bool gives_pointer = mg_memory_returns_pointer(refusal->allocator);
    bool is_fault = death->signal == SIGSEGV;

    /* A catch block around all of main ends in a return, so an exit proves nothing. */
    if (death->kind != MG_DEATH_EXIT && exception_was_handled(refusal))
        return true;
    struct outcome refused = follow(gives_pointer ? 0 : MG_EMULATOR_RESULT, NULL);
    if (!refused.reached) /* as when an exception or an interpreter is in between */
        return !is_fault && is_about_a_file(error_number);

    struct outcome served = follow(gives_pointer ? MG_EMULATOR_RESULT : 0, &refused);
    if (!served.reached || !(served.tested || refused.tested) ||
        passes_result_on(&refused, &served) ||
        (is_fault && (!gives_pointer || (served.at_call && served.exposed))))
        return false;

    /* If neither can avoid it, that may only be because a call such as exit seemed to return. */
    return refused.can_avoid ||
           (!served.can_avoid && refused.first_call && !served.made_given_call);
}

uint32_t mg_aftermath_review(const struct mg_refusal *refusal, const struct mg_death *death,
                             int error_number)
{
    struct mg_instruction first;
    search.refusal = refusal;
    search.death = death;
    if (!refusal->call && was_passed_over(refusal, death, error_number))
        return MG_REFUSAL_PASSED_OVER;
    bool is_unchecked = mg_memory_returns_pointer(refusal->allocator) &&
                        mg_instruction_decode(refusal->frames[0], &first) &&
                        !follow(MG_EMULATOR_RESULT, NULL).tested_anywhere;
    return is_unchecked ? MG_REFUSAL_UNCHECKED : 0;
}
