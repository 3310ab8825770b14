/* The emulator's registers, memory and arithmetic, for every processor. Signal handler. */
#include "malloc_guard/aftermath/emulator.h"

#include "base/hash.h"

void mg_emulator_forget(struct mg_emulator *state, uint64_t seed, bool all)
{
    for (unsigned i = 0; i < MG_NO_REGISTER; i++)
        if (all || !(MG_KEPT_BY_CALLS >> i & 1))
            state->registers[i] = mg_hash_extend(mg_hash_word(seed), i);
    state->left = mg_hash_word(seed);
}

uint64_t mg_emulator_address(const struct mg_emulator *state, const struct mg_instruction *op)
{
    return state->registers[op->base] + (state->registers[op->index] << op->scale) +
           (uint64_t)op->displacement;
}

uint64_t mg_emulator_load(const struct mg_emulator *state, uint64_t address)
{
    for (unsigned age = 1; age <= state->stores && age <= MG_EMULATOR_CELLS; age++)
        if (state->cells[(state->stores - age) % MG_EMULATOR_CELLS].address == address)
            return state->cells[(state->stores - age) % MG_EMULATOR_CELLS].value;
    return mg_hash_word(~address);
}

void mg_emulator_store(struct mg_emulator *state, uint64_t address, uint64_t value)
{
    state->cells[state->stores % MG_EMULATOR_CELLS].address = address;
    state->cells[state->stores++ % MG_EMULATOR_CELLS].value = value;
}

bool mg_emulator_is_on_stack(const struct mg_emulator *state, uint64_t address)
{
    return mg_emulator_is_known(address - state->registers[MG_STACK_POINTER]) ||
           mg_emulator_is_known(address - state->registers[MG_FRAME_POINTER]);
}

void mg_emulator_write(struct mg_emulator *state, uint64_t address, uint64_t value, bool is_global)
{
    mg_emulator_store(state, address, value);
    if (!mg_emulator_is_on_stack(state, address)) {
        state->exposed |= value == MG_EMULATOR_RESULT;
        state->left_status |= !is_global && value && mg_emulator_is_known(value);
    }
}

int mg_emulator_holds(const struct mg_emulator *state, unsigned condition)
{
    int64_t left = state->left == MG_EMULATOR_RESULT ? INT32_MAX : (int64_t)state->left;
    int64_t right = (int64_t)state->right;
    if (!mg_emulator_is_known((uint64_t)left) || !mg_emulator_is_known((uint64_t)right))
        return -1;
    const bool outcomes[] = { false,         (uint64_t)left < (uint64_t)right,
                              left == right, (uint64_t)left <= (uint64_t)right,
                              left < right,  false,
                              left < right,  left <= right };
    return outcomes[condition >> 1 & 7] ^ (int)(condition & 1);
}

uint64_t mg_emulator_calculate(struct mg_emulator *state, enum mg_alu operation, uint64_t left,
                               uint64_t right)
{
    bool known = mg_emulator_is_known(left) && mg_emulator_is_known(right);
    int carry = mg_emulator_holds(state, MG_IF_BELOW);
    uint64_t result = mg_hash_extend(mg_hash_word(~left), right);
    if (operation == MG_ALU_ADD || (operation == MG_ALU_ADC && carry >= 0))
        result = left + right + (operation == MG_ALU_ADC && carry);
    else if (operation == MG_ALU_SUB || (operation == MG_ALU_SBB && carry >= 0))
        result = left - right - (operation == MG_ALU_SBB && carry);
    else if (operation != MG_ALU_ADC && operation != MG_ALU_SBB && (known || left == right))
        result = operation == MG_ALU_OR    ? left | right
                 : operation == MG_ALU_XOR ? left ^ right
                                           : left & right;

    state->left = operation == MG_ALU_CMP ? left : result;
    state->right = operation == MG_ALU_CMP ? right : 0;
    state->tested |= operation >= MG_ALU_CMP && left == MG_EMULATOR_RESULT;
    return operation >= MG_ALU_CMP ? left : result;
}
