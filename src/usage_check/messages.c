/* Sends, receives and matching probes. Application thread. */
#include "usage_check/messages.h"

#include "usage_check/sites.h"

enum { SENDER_BITS = 12, RUN_BITS = 6, LONGEST_RUN = 16 };

/* The acknowledgement of a synchronous send alone more than doubles a round trip. So a run that has
   long been safe is only sampled, in stretches that line up on ranks that loop together. */
enum { PROVEN_RUN = 4096, SAMPLE_PERIOD = 1024, SAMPLE_LENGTH = 64 };

/* A message that a probe has matched. */
struct probed {
    struct mg_handle handle;
    struct mg_receipt *receipt;
};

/* Like messages in a row on one channel. */
struct run {
    struct mg_memo memo;
    uint64_t site; /* the memo's, as an address */
    int32_t peer, world_rank;
    uint8_t owed; /* how many of them the receiver has not been told of */
    uint64_t length;
};

static struct run runs[1 << RUN_BITS];

/* How many threads are between a memo and its message, by a hash of the channel. */
static uint16_t senders[1 << SENDER_BITS];

static bool takes_memos(const struct mg_envelope *to)
{
    return to->team && to->team->id && to->peer >= 0 && to->peer < to->team->peers &&
           mg_memos.is_open;
}

static uint64_t hash_channel(const struct mg_envelope *to)
{
    uint64_t address = (uint64_t)to->peer << 32 | (uint32_t)to->tag;

    return (to->team->id * MG_HASH_MULTIPLIER + address) * MG_HASH_MULTIPLIER;
}

static struct run *run_of(const struct mg_envelope *to)
{
    return &runs[hash_channel(to) >> (64 - RUN_BITS)];
}

static uint16_t *senders_of(const struct mg_envelope *to)
{
    return &senders[hash_channel(to) >> (64 - SENDER_BITS)];
}

static struct mg_memo memo_to(const struct mg_envelope *to, enum mg_memo_kind kind)
{
    return (struct mg_memo){ .team_id = to->team->id,
                             .sender = to->team->comm_rank,
                             .tag = to->tag,
                             .kind = (uint8_t)kind,
                             .messages = 1 };
}

static int32_t world_rank_of(const struct mg_envelope *to)
{
    return mg_team_world_rank(to->team, to->team->first_peer_index + to->peer);
}

void mg_messages_retract(const struct mg_envelope *to)
{
    if (!takes_memos(to))
        return;
    struct mg_memo memo = memo_to(to, MG_MEMO_DISORDER);

    mg_memos_send(world_rank_of(to), &memo);
}

static void send_owed(struct run *run)
{
    struct mg_memo memo = run->memo;

    memo.messages = __atomic_exchange_n(&run->owed, 0, __ATOMIC_RELAXED);
    if (memo.messages > 0)
        mg_memos_send(run->world_rank, &memo);
}

void mg_messages_flush(void)
{
    for (size_t i = 0; i < MG_LENGTH(runs); i++)
        send_owed(&runs[i]);
}

static bool continues(const struct run *run, const struct mg_envelope *to,
                      const struct mg_amount *amount, struct mg_place place)
{
    const struct mg_memo *last = &run->memo;

    return run->peer == to->peer && last->team_id == to->team->id && last->tag == to->tag &&
           run->site == place.site && last->call == place.call &&
           last->amount.bytes == amount->bytes && last->amount.flags == amount->flags &&
           last->amount.signature == amount->signature;
}

static MG_NOINLINE void send_memo(const struct mg_envelope *to, const struct mg_amount *amount,
                                  struct mg_place place)
{
    struct run *run = run_of(to);
    struct mg_memo memo = memo_to(to, MG_MEMO_MESSAGE);

    memo.site = mg_sites_find(place.site)->portable;
    memo.call = (uint16_t)place.call;
    memo.amount = *amount;
    if (run->owed > 0)
        send_owed(run);
    mg_memos_send(world_rank_of(to), &memo);
    if (!mg_strict_is_shared)
        *run = (struct run){ memo, place.site, to->peer, world_rank_of(to), 0, 0 };
}

/* Between hosts a memo costs as much as a small message. So one that merely repeats the last on its
   channel is counted, and goes with the rest of its run. With threads the order of that could not
   be kept. */
void mg_messages_announce(const struct mg_envelope *to, const struct mg_amount *amount,
                          struct mg_place place)
{
    if (!takes_memos(to))
        return;
    struct run *run = run_of(to);

    /* The messages of two threads may overtake each other, and their memos need not. */
    if (mg_strict_is_shared && __atomic_fetch_add(senders_of(to), 1, __ATOMIC_ACQ_REL) > 0) {
        mg_messages_retract(to);
    } else if (mg_strict_is_incomplete) {
        return;
    } else if (mg_strict_is_shared || !continues(run, to, amount, place)) {
        send_memo(to, amount, place);
    } else {
        run->length++;
        if (++run->owed == LONGEST_RUN)
            send_owed(run);
    }
}

void mg_messages_posted(const struct mg_envelope *to, bool succeeded)
{
    if (mg_strict_is_shared && takes_memos(to))
        __atomic_fetch_sub(senders_of(to), 1, __ATOMIC_ACQ_REL);
    if (!succeeded)
        mg_messages_retract(to);
}

/* Gives the call a status to fill if the program ignores it. */
static MPI_Status *want_status(struct mg_use *use, MPI_Status *room)
{
    if (!mg_use_has(use, MG_ROLE_STATUS))
        return NULL;
    if (MG_PASSED(use, STATUS) == MG_WORD(MPI_STATUS_IGNORE))
        MG_PASSED(use, STATUS) = MG_WORD(room);
    return (MPI_Status *)MG_PASSED(use, STATUS);
}

static struct mg_envelope source_of(const struct mg_use *use)
{
    return (struct mg_envelope){ use->team, MG_ARG(use, SOURCE, int), MG_ARG(use, RECVTAG, int) };
}

/* For a message that has just been announced. */
static bool is_routine(const struct mg_envelope *to)
{
    if (mg_strict_is_shared || mg_strict_is_incomplete || !takes_memos(to))
        return false;
    uint64_t length = run_of(to)->length;

    return length >= PROVEN_RUN && length % SAMPLE_PERIOD >= SAMPLE_LENGTH;
}

static bool should_synchronise(const struct mg_envelope *to, struct mg_place place)
{
    if (is_routine(to))
        return false;
    const struct mg_call_site *site = mg_sites_find(place.site);

    return !mg_sites_is_relaxed(site) && !mg_sites_silence(site, MG_USAGE_SEND_BUFFERING);
}

int mg_messages_send_parcel(struct mg_posting *posting, const struct mg_region *region,
                            struct mg_place place)
{
    int result = MPI_SUCCESS;

    if (posting->is_standard && should_synchronise(&posting->to, place))
        posting->parcel = mg_parcels_send(region, &posting->to, place, &result);
    return result;
}

static bool is_standard_send(const struct mg_use *use)
{
    const struct mg_part *part = &use->parts[0];
    bool both = use->call == MG_CALL_Sendrecv || use->call == MG_CALL_Sendrecv_replace;

    return (use->family == MG_CALL_Send || (both && part->region.type)) && part->moves_data &&
           !part->overruns && !use->is_invalid && MG_ARG(use, DEST, int) != MPI_PROC_NULL;
}

/* The receive of MPI_Sendrecv stays MPI's own blocking call, so that its errors are raised as ever.
 */
static int hand_to_mpi(struct mg_use *use, struct mg_posting *posting)
{
    const struct mg_part *into = &use->parts[use->form->part_count - 1];
    int result = use->call & MG_FORM_PERSISTENT
                     ? MPI_SUCCESS
                     : mg_messages_send_parcel(posting, &use->parts[0].region, use->place);

    if (!posting->parcel)
        return result == MPI_SUCCESS ? mg_use_forward(use) : result;
    if (!mg_use_is_blocking(use))
        *MG_ARG(use, REQUEST, MPI_Request *) = posting->parcel->request;
    if (use->family == MG_CALL_Send)
        return MPI_SUCCESS;
    return MG_REAL(Recv)((void *)into->region.address, (int)into->region.count,
                         (MPI_Datatype)use->args[into->form->type], posting->from.peer,
                         posting->from.tag, use->team->value, (MPI_Status *)MG_PASSED(use, STATUS));
}

/* Member by member: clearing or copying the whole would cost more than all the rest. */
static void describe(const struct mg_use *use, struct mg_posting *posting)
{
    posting->to = posting->from = (struct mg_envelope){ 0 };
    posting->amount = (struct mg_amount){ 0 };
    posting->into = (struct mg_region){ 0 };
    posting->receipt = NULL;
    posting->parcel = NULL;
    posting->is_standard = is_standard_send(use);
    if (mg_use_has(use, MG_ROLE_DEST)) {
        posting->to =
            (struct mg_envelope){ use->team, MG_ARG(use, DEST, int), MG_ARG(use, TAG, int) };
        posting->amount = mg_region_amount(&use->parts[0].region);
    }
    if (mg_use_has(use, MG_ROLE_SOURCE)) {
        posting->from = source_of(use);
        posting->into = use->parts[use->form->part_count - 1].region;
        if (posting->into.type && !posting->into.type->signature.unit)
            mg_region_prepare(&posting->into);
    }
}

static int finish_blocking(struct mg_posting *posting, const MPI_Status *status, int result)
{
    if (posting->receipt)
        mg_matching_complete(posting->receipt, status, result);
    if (!posting->parcel)
        return result;
    struct mg_holding holding = { 0 };
    int sent = mg_parcels_await(posting->parcel, &holding);

    mg_holding_end(&holding);
    return result != MPI_SUCCESS ? result : sent;
}

int mg_messages_transfer(struct mg_use *use)
{
    struct mg_posting posting;
    MPI_Status room;
    const MPI_Status *status = want_status(use, &room);
    bool happens_now = !(use->call & MG_FORM_PERSISTENT);

    describe(use, &posting);
    if (happens_now && posting.to.team)
        mg_messages_announce(&posting.to, &posting.amount, use->place);
    if (happens_now && posting.from.team)
        posting.receipt = mg_matching_post(&posting.from, &posting.into, use->place);
    int result = hand_to_mpi(use, &posting);

    if (happens_now && posting.to.team)
        mg_messages_posted(&posting.to, result == MPI_SUCCESS);
    if (mg_use_is_blocking(use))
        return finish_blocking(&posting, status, result);
    if (result == MPI_SUCCESS) {
        mg_matching_posted(posting.receipt);
        mg_pending_adopt(use, &posting);
    } else {
        mg_matching_withdraw(posting.receipt);
    }
    return result;
}

/* It comes just before the status or request. */
static const MPI_Message *message_of(const struct mg_use *use)
{
    return (const MPI_Message *)use->args[use->form->params.count - 2];
}

int mg_messages_probe(struct mg_use *use)
{
    struct mg_envelope from = source_of(use);
    MPI_Status room;
    const MPI_Status *status = want_status(use, &room);
    struct mg_receipt *receipt = mg_matching_post(&from, NULL, use->place);
    int result = mg_use_forward(use);

    if (result != MPI_SUCCESS || from.peer == MPI_PROC_NULL ||
        (mg_use_has(use, MG_ROLE_INT_OUT) && !*MG_ARG(use, INT_OUT, const int *))) {
        mg_matching_withdraw(receipt);
        return result;
    }
    mg_matching_probed(receipt, status);
    MG_STRICT_LOCKED;
    struct probed *probed =
        mg_handles_add(MG_HANDLE_MESSAGE, MG_WORD(*message_of(use)), sizeof *probed, use->place);

    if (probed)
        probed->receipt = receipt;
    return result;
}

static struct mg_receipt *take_probed(const MPI_Message *message)
{
    MG_STRICT_LOCKED;
    struct probed *probed = message ? mg_handles_find(MG_HANDLE_MESSAGE, MG_WORD(*message)) : NULL;
    struct mg_receipt *receipt = probed ? probed->receipt : NULL;

    mg_handles_forget(probed);
    return receipt;
}

int mg_messages_receive_probed(struct mg_use *use)
{
    struct mg_posting posting = { .receipt = take_probed(message_of(use)) };
    MPI_Status room;
    const MPI_Status *status = want_status(use, &room);

    mg_region_prepare(&use->parts[0].region);
    mg_matching_aim(posting.receipt, &use->parts[0].region, use->place);
    int result = mg_use_forward(use);

    if (mg_use_is_blocking(use))
        mg_matching_complete(posting.receipt, status, result);
    else if (result == MPI_SUCCESS)
        mg_pending_adopt(use, &posting);
    else
        mg_matching_abandon(posting.receipt);
    return result;
}
