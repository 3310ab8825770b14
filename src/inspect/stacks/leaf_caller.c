/* Finds who has called the function in which a thread rests, on AArch64. The inspector's child.

   A leaf function, such as flock, keeps its return address in the link register. The kernel shows
   that only of a stopped thread. But the caller has a frame record on the stack, with its own
   return address, and the call before that address names it. If that call is indirect, as main's
   is, the caller is known by what its earlier calls have left below the stack pointer.

   Its code is then searched for calls to the leaf. The system call's arguments decide between
   several. */
#include "inspect/stacks/leaf_caller.h"

#ifdef __aarch64__

#include "base/machine_code.h"
#include "inspect/stacks/code.h"

#include <string.h>

enum {
    MOST_FRAME_BYTES = 128 << 10,
    EARLIER_CALLS_BYTES = 8 << 10,
    STRIPPED_FUNCTION_BYTES = 2 << 10,
    MOST_FUNCTIONS = 8,
    MOST_SET_UP = 12, /* instructions before a call */
    ARGUMENTS = 6,
};

struct search {
    struct mg_target *target;
    uint64_t leaf, arguments[ARGUMENTS];
    bool is_raw_call;    /* the leaf is syscall(2) */
    uint64_t sp, record; /* of the caller */
    uint64_t functions[MOST_FUNCTIONS];
    size_t function_count;

    /* Of the calls that lead to a whole stack: how many, and how many pass no other arguments. */
    size_t found, possible;
    bool is_confirmed; /* one of the latter passes an argument that the system call has */
    struct mg_native_stack *stack;
};

static uint64_t return_address_in(const struct search *search, uint64_t record)
{
    struct mg_target *target = search->target;
    uint64_t address = mg_peek_word(&target->peek, record + sizeof record);

    address = mg_machine_code_address(address);
    return mg_address_map_find(&target->map, address) && mg_code_can_call(target, address - 1, 0)
               ? address
               : 0;
}

/* For an instruction that sets a register to a constant, or loads it from the frame. */
static bool find_value(const struct search *search, uint32_t code, uint32_t *value)
{
    uint64_t offset = (uint64_t)mg_a64_field(code, 10, 12) << (code >> 30);

    if ((code & 0x3f800000) == 0x12800000) {
        *value = (uint32_t)mg_a64_constant(code);
        return true;
    }
    return (code & 0xbfc003e0) == 0xb94003e0 &&
           mg_peek_read(&search->target->peek, search->sp + offset, value, sizeof *value);
}

/* Returns 1 if the call's known arguments are the system call's, -1 if not, 0 if none is known. */
static int compare_arguments(const struct search *search, uint64_t call)
{
    uint32_t code, seen = 0, value;
    int outcome = 0;

    for (uint64_t back = 1; back <= MOST_SET_UP; back++) {
        if (!mg_peek_read(&search->target->peek, call - back * sizeof code, &code, sizeof code) ||
            mg_a64_field(code, 26, 3) == 5) /* a branch */
            break;

        unsigned number = mg_a64_field(code, 0, 5);
        if (number < ARGUMENTS && !(seen >> number & 1) && find_value(search, code, &value)) {
            if (value != (uint32_t)search->arguments[number])
                return -1;
            outcome = 1;
        }
        seen |= 1U << number;
        if (mg_a64_field(code, 27, 3) == 5) /* a pair of registers */
            seen |= 1U << mg_a64_field(code, 10, 5);
    }
    return outcome;
}

static void try_call(struct search *search, uint64_t call)
{
    struct mg_task_registers registers = {
        .values = { [MG_REGISTER_FP] = search->record, [MG_REGISTER_SP] = search->sp },
        .pc = call + MG_A64_BYTES - 1,
        .known = UINT64_C(1) << MG_REGISTER_FP | UINT64_C(1) << MG_REGISTER_SP,
    };
    struct mg_native_stack stack;

    mg_unwind(search->target, &registers, &stack);
    stack.interrupted[0] = false;
    if (stack.count < 2 || stack.addresses[1] + 1 != return_address_in(search, search->record) ||
        !mg_code_fits_together(search->target, &stack))
        return;

    int agreement = compare_arguments(search, call);
    if (!search->found++ || agreement >= 0)
        *search->stack = stack;
    search->possible += agreement >= 0;
    search->is_confirmed |= agreement > 0;
}

/* Calls of syscall(2) go to mpiguard's wrapper, which jumps on through a pointer. */
static bool leads_to_leaf(const struct search *search, uint64_t called)
{
    uint64_t bias;

    if (!search->is_raw_call || mg_target_owner(search->target, called) != MG_OWNER_GUARD)
        return mg_code_leads_to(search->target, called, search->leaf);

    const struct mg_symbol *symbol = mg_target_symbol(search->target, called, &bias);
    return !symbol || strstr(symbol->name, "syscall");
}

static void try_function(struct search *search, uint64_t start)
{
    struct mg_target *target = search->target;
    uint64_t bias;

    for (size_t i = 0; i < search->function_count; i++)
        if (search->functions[i] == start)
            return;
    if (!start || search->function_count == MOST_FUNCTIONS)
        return;
    search->functions[search->function_count++] = start;

    const struct mg_symbol *symbol = mg_target_symbol(target, start, &bias);
    uint64_t end = symbol ? symbol->range.end + bias : start + STRIPPED_FUNCTION_BYTES;
    for (uint64_t at = start; at < end; at += MG_A64_BYTES) {
        uint64_t called = mg_code_called_before(&target->peek, at + MG_A64_BYTES);

        if (called && leads_to_leaf(search, called))
            try_call(search, at);
    }
}

static void try_record(struct search *search)
{
    struct mg_peek *peek = &search->target->peek;
    uint64_t return_address = return_address_in(search, search->record);

    if (!return_address)
        return;
    search->function_count = 0;
    try_function(search, mg_code_called_before(peek, return_address));
    for (uint64_t below = 2 * sizeof below; below < EARLIER_CALLS_BYTES; below += sizeof below) {
        uint64_t left = mg_peek_word(peek, search->sp - below) == search->record
                            ? return_address_in(search, search->sp - below)
                            : 0;
        if (left)
            try_function(search, mg_code_function_start(search->target, left - 1));
    }
}

/* Of the program's own code, a wrong line is worse than none. */
static bool is_decided(const struct search *search)
{
    return search->found == 1 || (search->possible == 1 && search->is_confirmed) ||
           mg_target_owner(search->target, search->stack->addresses[0]) != MG_OWNER_APPLICATION;
}

bool mg_leaf_caller_unwind(struct mg_target *target, const struct mg_task *task,
                           struct mg_native_stack *stack)
{
    uint64_t bias, word;
    const struct mg_symbol *leaf = mg_target_symbol(target, task->pc, &bias);

    if (!leaf)
        return false;

    struct search search = { target, leaf->range.start + bias, .stack = stack };
    search.is_raw_call = strcmp(leaf->name, "syscall") == 0;
    size_t shift = search.is_raw_call; /* its first argument is the number */
    search.arguments[0] = (uint64_t)task->syscall;
    memcpy(search.arguments + shift, task->arguments, (ARGUMENTS - shift) * sizeof word);
    search.sp = task->sp + mg_unwind_frame_bytes(target, task->pc);
    for (search.record = search.sp; search.record - search.sp < MOST_FRAME_BYTES &&
                                    mg_peek_read(&target->peek, search.record, &word, sizeof word);
         search.record += sizeof word) {
        try_record(&search);
        if (search.found)
            return is_decided(&search);
    }
    return false;
}

#endif
