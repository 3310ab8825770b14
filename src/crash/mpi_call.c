/* Notes which MPI call a dying thread is in, and with what arguments. Signal handler.

   Of the user's memory it reads only arrays of counts and displacements, and only where MPI gives
   them a meaning on this rank. */
#include "crash/capture.h"

#include "calls/calls.h"
#include "crash/crash.h"
#include "crash/process.h"
#include "rank/context.h"
#include "rank/maps.h"
#include "record/thread_level.h"

#include <stdio.h>
#include <string.h>

static mg_crash_constant_fn *constant_name;

void mg_crash_name_constants_by(mg_crash_constant_fn *name_of)
{
    constant_name = name_of;
}

static bool is_on_stack(const struct mg_death *death, uint64_t return_address)
{
    for (uint32_t i = 0; i < death->frame_count && i < MG_DEATH_FRAMES; i++)
        if (death->frames[i] == return_address)
            return true;
    return false;
}

/* The record's account of the call in progress, or null. */
static const struct mg_op *find_op(const struct mg_record *record, unsigned call)
{
    for (size_t i = 0; i < MG_RECORD_THREADS; i++) {
        const struct mg_thread_record *thread = &record->threads[i];
        int index = thread->tid == record->death.tid ? mg_thread_find_call(thread) : -1;
        if (index >= 0 && thread->ring[index].call == call)
            return &thread->ring[index];
    }
    return NULL;
}

/* How many entries the call's arrays have on this rank; 0 if unknown or if they mean nothing. */
static int32_t array_length(const struct mg_record *record, unsigned call)
{
    const struct mg_op *op = find_op(record, call);
    if (!op || !op->comm_id || !mg_op_is_collective(op->kind) || op->kind == MG_OP_COLL_NEIGHBOURS)
        return 0;
    enum mg_mode mode = mg_call_traits(call)->mode;
    for (size_t i = 0; i < MG_RECORD_COMMS; i++) {
        const struct mg_comm *comm = &record->comms[i];
        if (comm->id != op->comm_id)
            continue;
        bool inter = comm->kind == MG_COMM_INTER;
        if ((mode == MG_MODE_GATHERV || mode == MG_MODE_SCATTERV) &&
            op->peer != (inter ? MG_PEER_ROOT : comm->comm_rank))
            return 0;
        return inter && mode != MG_MODE_REDUCE_SCATTER ? comm->remote_size : comm->size;
    }
    return 0;
}

static void find_negative(struct mg_death_argument *argument, int32_t length, size_t entry_bytes)
{
    for (int32_t i = 0; i < length; i++) {
        uintptr_t address = argument->value + (size_t)i * entry_bytes;
        if (address % entry_bytes != 0 || !mg_maps_can_read(address))
            return;
        int64_t entry =
            entry_bytes == sizeof(int64_t) ? *(const int64_t *)address : *(const int32_t *)address;
        if (entry < 0) {
            argument->negative_value = entry;
            argument->negative_index = (uint32_t)i;
            return;
        }
    }
}

static void note_arguments(struct mg_record *record, const struct mg_frame *frame)
{
    struct mg_death *death = &record->death;
    struct mg_params params = mg_call_params(frame->call);
    int32_t length = array_length(record, frame->call);
    size_t entry_bytes = frame->call & MG_FORM_LARGE ? sizeof(int64_t) : sizeof(int32_t);
    bool in_place = false;
    for (uint32_t i = 0; i < params.count && i < MG_DEATH_ARGUMENTS; i++) {
        struct mg_death_argument *argument = &death->arguments[i];
        unsigned role = params.items[i].role;
        argument->value = frame->args[i];
        const char *name = constant_name ? constant_name(role, argument->value) : NULL;
        snprintf(argument->constant, sizeof argument->constant, "%s", name ? name : "");
        death->argument_count = i + 1;

        /* MPI_IN_PLACE makes the arrays that follow it meaningless, up to the next buffer. */
        if (role == MG_ROLE_SENDBUF || role == MG_ROLE_RECVBUF)
            in_place = role == MG_ROLE_SENDBUF && name && strcmp(name, "MPI_IN_PLACE") == 0;
        if ((role == MG_ROLE_COUNTS || role == MG_ROLE_DISPLS) && !in_place)
            find_negative(argument, length, entry_bytes);
    }
}

/* A longjmp out of MPI leaves a stale frame behind. On a stack too damaged to unwind, its place
   above the stack pointer has to do. */
static bool is_live(const struct mg_death *death, const struct mg_frame *frame, uintptr_t sp)
{
    if (!frame || !mg_maps_can_read((uintptr_t)frame) || !mg_call_exists(frame->call) ||
        !mg_maps_can_read((uintptr_t)frame->args))
        return false;
    return is_on_stack(death, frame->site) ||
           (death->kind != MG_DEATH_EXIT && mg_frame_stack(frame) > sp);
}

void mg_mpi_call_note(struct mg_record *record, uintptr_t sp)
{
    struct mg_death *death = &record->death;
    const struct mg_frame *frame = mg_context.frame;
    const struct mg_shim_site *shim = &mg_context.shim;
    if (is_live(death, frame, sp)) {
        death->call = frame->call;
        death->call_site = frame->site;
        death->flags |= frame->from_fortran ? MG_DEATH_FORTRAN : 0;
        note_arguments(record, frame);
        mg_thread_level_check(record, death->tid, (uint32_t)mg_crash_process.mpi_tid, frame->site,
                              frame->call);
    } else if (shim->site && is_on_stack(death, shim->site)) {
        death->call = shim->call;
        death->call_site = shim->site;
        if (shim->from_fortran)
            death->flags |=
                MG_DEATH_FORTRAN | (shim->fresh_site ? MG_DEATH_IN_BINDING : MG_DEATH_AFTER_C_CALL);
    }
}
