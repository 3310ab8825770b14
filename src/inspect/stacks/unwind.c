/* Gives libdwfl the registers, memory and binaries that it unwinds with. The inspector's child.

   Each process needs a Dwfl of its own, since its modules lie at other addresses. But all share the
   open files, and only modules that a stack passes through are opened. */
#include "inspect/stacks/unwind.h"

#include <stdlib.h>

struct mg_binary *mg_target_binary(struct mg_target *target, const struct mg_mapped_module *mapped)
{
    struct mg_location module = mg_address_map_describe(&target->map, mapped);

    return mg_binaries_get(target->binaries, &module, target->map.live_pid);
}

const char *mg_target_path(struct mg_target *target, uint64_t address)
{
    const struct mg_mapped_module *mapped = mg_address_map_find(&target->map, address);

    return mapped ? mapped->path : "";
}

enum mg_owner mg_target_owner(struct mg_target *target, uint64_t address)
{
    return mg_locations_module_owner(mg_target_path(target, address), target->map.program);
}

const struct mg_symbol *mg_target_symbol(struct mg_target *target, uint64_t address, uint64_t *bias)
{
    const struct mg_mapped_module *mapped = mg_address_map_find(&target->map, address);

    if (!mapped)
        return NULL;
    *bias = mapped->module.bias;
    return mg_symbol_table_at(mg_binary_symbols(target->binaries, mg_target_binary(target, mapped)),
                              address - *bias);
}

static int find_elf(Dwfl_Module *module, void **user_data, const char *name, Dwarf_Addr start,
                    char **file_name, Elf **elf)
{
    struct mg_target *target = *user_data;
    const struct mg_mapped_module *mapped = mg_address_map_find(&target->map, start);
    Elf *shared = mapped ? mg_target_binary(target, mapped)->code.elf : NULL;

    (void)module, (void)name, (void)file_name;
    *elf = shared ? elf_begin(-1, ELF_C_READ_MMAP, shared) : NULL; /* one more reference */
    return -1;
}

/* Unwinding needs no debug file, and the standard callback may go to the network for one. */
static int find_no_debug_file(Dwfl_Module *module, void **user_data, const char *name,
                              Dwarf_Addr start, const char *file_name, const char *link,
                              GElf_Word checksum, char **debug_file_name)
{
    (void)module, (void)user_data, (void)name, (void)start;
    (void)file_name, (void)link, (void)checksum, (void)debug_file_name;
    return -1;
}

bool mg_target_read(struct mg_target *target, uint64_t address, uint64_t *word)
{
    const struct mg_task_registers *registers = target->registers;
    uint64_t slot = (address - registers->values[MG_REGISTER_SP]) / sizeof *word;

    if (slot < registers->stack_words) {
        *word = registers->stack[slot];
        return true;
    }
    return mg_peek_read(&target->peek, address, word, sizeof *word);
}

#if defined(__x86_64__)
/* libdwfl sees a process with one thread: whichever we are unwinding. */
static pid_t next_thread(Dwfl *dwfl, void *context, void **thread_context)
{
    struct mg_target *target = context;

    (void)dwfl;
    if (*thread_context)
        return 0;
    *thread_context = target;
    return target->map.live_pid;
}

static bool read_word(Dwfl *dwfl, Dwarf_Addr address, Dwarf_Word *word, void *target)
{
    (void)dwfl;
    return mg_target_read(target, address, word);
}

static bool set_registers(Dwfl_Thread *thread, void *context)
{
    const struct mg_task_registers *registers = ((struct mg_target *)context)->registers;

    for (int i = 0; i < MG_TASK_REGISTERS; i++)
        if (registers->known >> i & 1)
            dwfl_thread_state_registers(thread, i, 1, &registers->values[i]);
    /* The rule for a stub of the procedure linkage table reads it as a register. */
    dwfl_thread_state_registers(thread, MG_REGISTER_PC, 1, &registers->pc);
    dwfl_thread_state_register_pc(thread, registers->pc);
    return true;
}

static int add_frame(Dwfl_Frame *frame, void *context)
{
    struct mg_native_stack *stack = context;
    bool interrupted = false;
    Dwarf_Addr pc = 0;

    if (!dwfl_frame_pc(frame, &pc, &interrupted) || pc == 0)
        return DWARF_CB_ABORT;
    stack->interrupted[stack->count] = interrupted;
    stack->addresses[stack->count++] = interrupted ? pc : pc - 1;
    return stack->count < MG_UNWIND_MOST_FRAMES ? DWARF_CB_OK : DWARF_CB_ABORT;
}

static const Dwfl_Thread_Callbacks threads = { .next_thread = next_thread,
                                               .memory_read = read_word,
                                               .set_initial_registers = set_registers };
#endif

static void open_dwfl(struct mg_target *target)
{
    static const Dwfl_Callbacks files = { .find_elf = find_elf,
                                          .find_debuginfo = find_no_debug_file };

    target->dwfl = dwfl_begin(&files);
    if (!target->dwfl)
        return;
    mg_address_map_add_live(&target->map);
    MG_EACH (mapped, target->map.modules) {
        Dwfl_Module *module = mapped->executable
                                  ? dwfl_report_module(target->dwfl, mapped->path,
                                                       mapped->module.start, mapped->module.end)
                                  : NULL;
        void **user_data = NULL;
        if (dwfl_module_info(module, &user_data, NULL, NULL, NULL, NULL, NULL, NULL))
            *user_data = target;
    }
    dwfl_report_end(target->dwfl, NULL, NULL);
#if defined(__x86_64__)
    dwfl_attach_state(target->dwfl, NULL, target->map.live_pid, &threads, target);
#endif
}

Dwarf_Frame *mg_target_row(struct mg_target *target, uint64_t address)
{
    Dwfl_Module *module = target->dwfl ? dwfl_addrmodule(target->dwfl, address) : NULL;
    Dwarf_Frame *row = NULL;
    Dwarf_Addr bias = 0;

    if (!module)
        return NULL;

    Dwarf_CFI *table = dwfl_module_eh_cfi(module, &bias);
    if (table && dwarf_cfi_addrframe(table, address - bias, &row) == 0)
        return row;
    table = dwfl_module_dwarf_cfi(module, &bias);
    return table && dwarf_cfi_addrframe(table, address - bias, &row) == 0 ? row : NULL;
}

/* libdwfl reports an unknown register as a clean end, so ask the unwind table ourselves. */
static bool is_outermost(struct mg_target *target, uint64_t address)
{
    Dwarf_Frame *frame = mg_target_row(target, address);
    Dwarf_Op room[3], *rule = NULL;
    size_t rule_length = 0;

    if (!frame)
        return false;

    int return_register = dwarf_frame_info(frame, NULL, NULL, NULL);
    bool undefined = dwarf_frame_register(frame, return_register, room, &rule, &rule_length) == 0 &&
                     rule_length == 0 && rule == room;
    free(frame);
    return undefined;
}

void mg_unwind(struct mg_target *target, const struct mg_task_registers *registers,
               struct mg_native_stack *stack)
{
    stack->count = 0;
    stack->whole = stack->has_gap = false;
    if (!target->dwfl)
        open_dwfl(target);
    if (!target->dwfl)
        return;
    target->registers = registers;
#if defined(__x86_64__)
    dwfl_getthread_frames(target->dwfl, target->map.live_pid, add_frame, stack);
#else
    mg_unwind_aarch64(target, stack);
#endif
    target->registers = NULL;
    stack->whole = stack->count == MG_UNWIND_MOST_FRAMES ||
                   (stack->count > 0 && is_outermost(target, stack->addresses[stack->count - 1]));
}

void mg_target_free(struct mg_target *target)
{
    dwfl_end(target->dwfl);
    target->dwfl = NULL;
    mg_address_map_free(&target->map);
}
