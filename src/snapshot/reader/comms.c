/* Copies a record's communicators, each with its digest and site totals as of one collective.
   Monitor or offline. */
#include "snapshot/model/check.h"
#include "snapshot/reader/reading.h"

/* A rank in a tight loop of collectives leaves gaps of a few hundred nanoseconds. */
enum { COMM_ATTEMPTS = 200 };

/* `deferrals` are the communicator's, as of its collective `seq`. */
static void append_site_totals(struct reading *reading, uint64_t comm_id,
                               const struct mg_deferral deferrals[MG_DEFERRALS], uint64_t seq)
{
    const struct mg_record *record = reading->record;
    uint32_t used = __atomic_load_n(&record->mpi.site_totals_used, __ATOMIC_ACQUIRE);
    struct mg_rank *rank = reading->rank;

    for (uint32_t i = 0; i < used && i < MG_RECORD_SITE_TOTALS; i++) {
        if (load(&record->site_totals[i].comm_id) != comm_id ||
            rank->site_totals.count == MG_RECORD_SITE_TOTALS)
            continue;
        struct mg_site_total *total = MG_PUSH(&reading->job->arena, rank->site_totals);
        copy(total, &record->site_totals[i], sizeof *total);
        for (const struct mg_deferral *each = deferrals; each < deferrals + MG_DEFERRALS; each++)
            if (each->site_total == i)
                mg_deferral_add_to_total(each, mg_deferral_sum(each, seq), total);
        if (total->comm_id != comm_id)
            rank->site_totals.count--;
    }
}

/* Copies a communicator and appends its site totals, all as of one sequence number, or neither. */
static bool copy_whole_comm(struct reading *reading, const struct mg_comm *shared,
                            struct mg_comm *comm)
{
    struct mg_rank *rank = reading->rank;
    size_t first_site_total = rank->site_totals.count;
    size_t slot = (size_t)(shared - reading->record->comms);

    for (int attempt = 0; attempt < COMM_ATTEMPTS; attempt++) {
        uint64_t id = load(&shared->id), seq = load(&shared->digest.seq);
        if (seq & MG_DIGEST_BUSY)
            continue;
        struct mg_deferral deferrals[MG_DEFERRALS] = { 0 };
        copy(comm, shared, sizeof *comm);
        if (slot < MG_RECORD_DEFERRING_COMMS)
            copy(deferrals, reading->record->deferrals[slot], sizeof deferrals);
        append_site_totals(reading, id, deferrals, seq);
        if (load(&shared->digest.seq) == seq && load(&shared->id) == id) {
            for (size_t i = 0; i < MG_DEFERRALS; i++)
                mg_digest_add_terms(&comm->digest, deferrals[i].terms,
                                    mg_deferral_sum(&deferrals[i], seq).weight);
            return true;
        }
        rank->site_totals.count = first_site_total;
    }
    return false;
}

void mg_reading_forget_digest(struct mg_comm *comm)
{
    comm->digest = (struct mg_digest){ 0 };
    comm->size_balance = comm->type_balance = 0;
}

/* For a communicator whose digest kept changing. Its marks seldom change and have their own
   sequence numbers, so they can still be used. */
static void copy_torn_comm(const struct mg_comm *shared, struct mg_comm *comm)
{
    uint64_t id = load(&shared->id), before[MG_COMM_MARKS];

    for (size_t i = 0; i < MG_COMM_MARKS; i++)
        before[i] = load(&shared->marks[i].seq);
    copy(comm, shared, sizeof *comm);
    mg_reading_forget_digest(comm);
    for (size_t i = 0; i < MG_COMM_MARKS; i++)
        if (before[i] == 0 || load(&shared->marks[i].seq) != before[i])
            comm->marks[i] = (struct mg_digest){ 0 };
    if (load(&shared->id) != id)
        comm->id = 0;
}

static void read_comm(struct reading *reading, const struct mg_comm *shared)
{
    struct mg_rank *rank = reading->rank;
    size_t site_totals_before = rank->site_totals.count;
    struct mg_comm comm;

    if (!copy_whole_comm(reading, shared, &comm)) {
        copy_torn_comm(shared, &comm);
        reading->torn = true;
    }
    comm.name[sizeof comm.name - 1] = '\0';
    if (comm.id == 0 || !possible(reading, mg_check_comm(&comm, rank->runs.count))) {
        rank->site_totals.count = site_totals_before;
        return;
    }
    comm.site = locate_site(reading, comm.site, comm.call);
    *MG_PUSH(&reading->job->arena, rank->comms) = comm;
}

void mg_reading_take_comms(struct reading *reading)
{
    const struct mg_record *record = reading->record;
    struct mg_rank *rank = reading->rank;
    uint64_t ids[MG_RECORD_COMMS];

    /* A slot counts only if it held one communicator from before the runs were copied. */
    for (uint32_t i = 0; i < reading->mpi.comms_used; i++)
        ids[i] = load(&record->comms[i].id);
    rank->runs.count = reading->mpi.runs_used;
    rank->runs.items = MG_NEW(&reading->job->arena, struct mg_run, rank->runs.count);
    if (rank->runs.count > 0)
        copy(rank->runs.items, record->runs, rank->runs.count * sizeof *record->runs);
    MG_EACH (run, rank->runs)
        if (!possible(reading, mg_check_run(run)))
            *run = (struct mg_run){ 0 };

    for (uint32_t i = 0; i < reading->mpi.comms_used; i++)
        if (ids[i] != 0 && load(&record->comms[i].id) == ids[i])
            read_comm(reading, &record->comms[i]);
    MG_EACH (total, rank->site_totals)
        total->site = locate_site(reading, total->site, total->call);
}
