/* Sends, receives and matching probes. Application thread. */
#include "strict/checks/messages.h"

#include "strict/tracking/contacts.h"
#include "strict/tracking/sites.h"

enum { SENDER_BITS = 12, RUN_BITS = 6, LONGEST_RUN = 16 };

/* The acknowledgement of a synchronous send more than doubles the time of a round trip. So once a
   run is PROVEN_RUN long, only SAMPLE_LENGTH of every SAMPLE_PERIOD sends are made synchronous.
   Ranks that loop together pick the same sends. */
enum { PROVEN_RUN = 4096, SAMPLE_PERIOD = 1024, SAMPLE_LENGTH = 64 };

/* A message that a probe has matched. */
struct probed {
    struct mg_handle handle;
    struct mg_posted_receive *posted_receive;
};

/* A run: messages in a row on one channel that have the same line, size and type. */
struct run {
    struct mg_announcement announcement;
    uint64_t site; /* the announcement's, as an address */
    int32_t peer, world_rank;
    uint8_t owed; /* how many of them the receiver has not been told of */
    uint64_t length;
};

static struct run runs[1 << RUN_BITS];

/* How many threads have announced a message and not yet sent it, by a hash of the channel. */
static uint16_t senders[1 << SENDER_BITS];

static bool takes_announcements(const struct mg_envelope *to)
{
    return to->comm && to->comm->id && to->peer >= 0 && to->peer < to->comm->peers &&
           mg_announcements.is_open;
}

static uint64_t hash_channel(const struct mg_envelope *to)
{
    uint64_t address = (uint64_t)to->peer << 32 | (uint32_t)to->tag;

    return (to->comm->id * MG_HASH_MULTIPLIER + address) * MG_HASH_MULTIPLIER;
}

static struct run *run_of(const struct mg_envelope *to)
{
    return &runs[hash_channel(to) >> (64 - RUN_BITS)];
}

static uint16_t *senders_of(const struct mg_envelope *to)
{
    return &senders[hash_channel(to) >> (64 - SENDER_BITS)];
}

static struct mg_announcement announcement_to(const struct mg_envelope *to,
                                              enum mg_announcement_kind kind)
{
    return (struct mg_announcement){ .comm_id = to->comm->id,
                                     .sender = to->comm->comm_rank,
                                     .tag = to->tag,
                                     .world_rank = mg_announcements.world_rank,
                                     .kind = (uint8_t)kind,
                                     .messages = 1 };
}

static int32_t world_rank_of(const struct mg_envelope *to)
{
    return mg_communicator_world_rank(to->comm, to->comm->first_peer_index + to->peer);
}

void mg_messages_retract(const struct mg_envelope *to)
{
    if (!takes_announcements(to))
        return;
    struct mg_announcement announcement = announcement_to(to, MG_ANNOUNCEMENT_DISORDER);

    mg_announcements_send(world_rank_of(to), &announcement);
}

static void send_owed(struct run *run)
{
    struct mg_announcement announcement = run->announcement;

    announcement.messages = __atomic_exchange_n(&run->owed, 0, __ATOMIC_RELAXED);
    if (announcement.messages > 0)
        mg_announcements_send(run->world_rank, &announcement);
}

void mg_messages_flush(void)
{
    for (size_t i = 0; i < MG_LENGTH(runs); i++)
        send_owed(&runs[i]);
}

static bool continues(const struct run *run, const struct mg_envelope *to,
                      const struct mg_amount *amount, struct mg_fault_place place)
{
    const struct mg_announcement *last = &run->announcement;

    return run->peer == to->peer && last->comm_id == to->comm->id && last->tag == to->tag &&
           run->site == place.site && last->call == place.call &&
           last->amount.bytes == amount->bytes && last->amount.flags == amount->flags &&
           last->amount.signature == amount->signature;
}

static MG_NOINLINE void send_announcement(const struct mg_envelope *to,
                                          const struct mg_amount *amount,
                                          struct mg_fault_place place)
{
    struct run *run = run_of(to);
    struct mg_announcement announcement = announcement_to(to, MG_ANNOUNCEMENT_MESSAGE);

    announcement.site = mg_sites_find(place.site)->portable;
    announcement.call = (uint16_t)place.call;
    announcement.amount = *amount;
    if (run->owed > 0)
        send_owed(run);
    if (mg_contacts.deaf_until + 1 == mg_contacts.count && !mg_contacts_are_unknown) {
        announcement.flags = MG_MESSAGE_FROM_DEAF;
        mg_contacts.deaf_until += mg_call_traits(place.call)->call_class == MG_CLASS_SEND &&
                                  mg_call_family(place.call) != MG_CALL_Ssend;
    }
    mg_announcements_send(world_rank_of(to), &announcement);
    announcement.flags = 0;
    if (!mg_tables_need_lock())
        *run = (struct run){ announcement, place.site, to->peer, world_rank_of(to), 0, 0 };
}

/* Between hosts an announcement costs as much as a small message. So one that repeats the last on
   its channel is only counted, and is sent later for up to LONGEST_RUN messages. This is not done
   with threads, where the order would be lost. */
void mg_messages_announce(const struct mg_envelope *to, const struct mg_amount *amount,
                          struct mg_fault_place place)
{
    if (!takes_announcements(to))
        return;
    struct run *run = run_of(to);

    /* The messages of two threads may arrive in another order than their announcements. */
    if (mg_tables_need_lock() && __atomic_fetch_add(senders_of(to), 1, __ATOMIC_ACQ_REL) > 0) {
        mg_messages_retract(to);
    } else if (mg_tables_are_incomplete) {
        return;
    } else if (mg_tables_need_lock() || !continues(run, to, amount, place)) {
        send_announcement(to, amount, place);
    } else {
        run->length++;
        if (++run->owed == LONGEST_RUN)
            send_owed(run);
    }
}

void mg_messages_posted(const struct mg_envelope *to, bool succeeded)
{
    if (mg_tables_need_lock() && takes_announcements(to))
        __atomic_fetch_sub(senders_of(to), 1, __ATOMIC_ACQ_REL);
    if (!succeeded)
        mg_messages_retract(to);
}

/* Gives the call a status to fill if the program ignores it. */
static MPI_Status *want_status(struct mg_checked_call *call, MPI_Status *room)
{
    if (!mg_call_has(call, MG_ROLE_STATUS))
        return NULL;
    if (MG_PASSED(call, STATUS) == MG_WORD(MPI_STATUS_IGNORE))
        MG_PASSED(call, STATUS) = MG_WORD(room);
    return (MPI_Status *)MG_PASSED(call, STATUS);
}

static struct mg_envelope source_of(const struct mg_checked_call *call)
{
    return (struct mg_envelope){ call->comm, MG_ARG(call, SOURCE, int),
                                 MG_ARG(call, RECVTAG, int) };
}

/* For a message that has just been announced. */
static bool is_routine(const struct mg_envelope *to)
{
    if (mg_tables_need_lock() || mg_tables_are_incomplete || !takes_announcements(to))
        return false;
    uint64_t length = run_of(to)->length;

    return length >= PROVEN_RUN && length % SAMPLE_PERIOD >= SAMPLE_LENGTH;
}

static bool should_synchronise(const struct mg_envelope *to, struct mg_fault_place place)
{
    if (is_routine(to))
        return false;
    const struct mg_call_site *site = mg_sites_find(place.site);

    return !mg_sites_is_relaxed(site) && !mg_sites_silence(site, MG_USAGE_SEND_BUFFERING);
}

int mg_messages_send_copy(struct mg_posting *posting, const struct mg_region *region,
                          struct mg_fault_place place)
{
    int result = MPI_SUCCESS;

    if (posting->is_standard && should_synchronise(&posting->to, place))
        posting->copied_send = mg_copied_sends_send(region, &posting->to, place, &result);
    return result;
}

static bool is_standard_send(const struct mg_checked_call *call)
{
    const struct mg_buffer *buffer = &call->buffers[0];
    bool both = call->number == MG_CALL_Sendrecv || call->number == MG_CALL_Sendrecv_replace;

    return (call->family == MG_CALL_Send || (both && buffer->region.type)) && buffer->moves_data &&
           !buffer->overruns && !call->is_invalid && MG_ARG(call, DEST, int) != MPI_PROC_NULL;
}

/* The receive of MPI_Sendrecv stays a blocking call, so that MPI raises its errors as usual. */
static int hand_to_mpi(struct mg_checked_call *call, struct mg_posting *posting)
{
    const struct mg_buffer *into = &call->buffers[call->prototype->buffer_count - 1];
    int result = call->number & MG_FORM_PERSISTENT
                     ? MPI_SUCCESS
                     : mg_messages_send_copy(posting, &call->buffers[0].region, call->place);

    if (!posting->copied_send)
        return result == MPI_SUCCESS ? mg_call_forward(call) : result;
    if (!mg_call_is_blocking(call))
        *MG_ARG(call, REQUEST, MPI_Request *) = posting->copied_send->request;
    if (call->family == MG_CALL_Send)
        return MPI_SUCCESS;
    return MG_REAL(Recv)((void *)into->region.address, (int)into->region.count,
                         (MPI_Datatype)call->args[into->params->type], posting->from.peer,
                         posting->from.tag, call->comm->value,
                         (MPI_Status *)MG_PASSED(call, STATUS));
}

/* Member by member: clearing or copying the whole would cost more than all the rest. */
static void describe(const struct mg_checked_call *call, struct mg_posting *posting)
{
    posting->to = posting->from = (struct mg_envelope){ 0 };
    posting->amount = (struct mg_amount){ 0 };
    posting->into = (struct mg_region){ 0 };
    posting->posted_receive = NULL;
    posting->copied_send = NULL;
    posting->is_standard = is_standard_send(call);
    if (mg_call_has(call, MG_ROLE_DEST)) {
        posting->to =
            (struct mg_envelope){ call->comm, MG_ARG(call, DEST, int), MG_ARG(call, TAG, int) };
        posting->amount = mg_region_amount(&call->buffers[0].region);
    }
    if (mg_call_has(call, MG_ROLE_SOURCE)) {
        posting->from = source_of(call);
        posting->into = call->buffers[call->prototype->buffer_count - 1].region;
        if (posting->into.type && !posting->into.type->signature.unit)
            mg_region_prepare(&posting->into);
    }
}

static int finish_blocking(const struct mg_checked_call *call, struct mg_posting *posting,
                           const MPI_Status *status, int result)
{
    if (posting->posted_receive)
        mg_matching_complete(posting->posted_receive, status, result, call);
    if (!posting->copied_send)
        return result;
    struct mg_added_wait added_wait = { 0 };
    int sent = mg_copied_sends_await(posting->copied_send, &added_wait);

    mg_added_wait_end(&added_wait);
    return result != MPI_SUCCESS ? result : sent;
}

int mg_messages_transfer(struct mg_checked_call *call)
{
    struct mg_posting posting;
    MPI_Status room;
    const MPI_Status *status = want_status(call, &room);
    bool happens_now = !(call->number & MG_FORM_PERSISTENT);

    describe(call, &posting);
    if (happens_now && posting.to.comm)
        mg_messages_announce(&posting.to, &posting.amount, call->place);
    if (happens_now && posting.from.comm)
        posting.posted_receive = mg_matching_post(&posting.from, &posting.into, call->place);
    if (call->traits->call_class == MG_CLASS_RECV && !status)
        mg_loans_offer_shadow(call);
    int result = hand_to_mpi(call, &posting);

    if (happens_now && posting.to.comm)
        mg_messages_posted(&posting.to, result == MPI_SUCCESS);
    if (mg_call_is_blocking(call))
        return finish_blocking(call, &posting, status, result);
    if (result == MPI_SUCCESS) {
        mg_matching_posted(posting.posted_receive);
        mg_pending_adopt(call, &posting);
    } else {
        mg_matching_withdraw(posting.posted_receive);
    }
    return result;
}

/* It comes just before the status or request. */
static const MPI_Message *message_of(const struct mg_checked_call *call)
{
    return MG_ARG(call, MESSAGE, const MPI_Message *);
}

int mg_messages_probe(struct mg_checked_call *call)
{
    struct mg_envelope from = source_of(call);
    MPI_Status room;
    const MPI_Status *status = want_status(call, &room);
    struct mg_posted_receive *posted_receive = mg_matching_post(&from, NULL, call->place);
    int result = mg_call_forward(call);

    if (result != MPI_SUCCESS || from.peer == MPI_PROC_NULL ||
        (mg_call_has(call, MG_ROLE_INT_OUT) && !*MG_ARG(call, INT_OUT, const int *))) {
        mg_matching_withdraw(posted_receive);
        return result;
    }
    mg_matching_probed(posted_receive, status);
    MG_TABLES_LOCKED;
    struct probed *probed =
        mg_handles_add(MG_HANDLE_MESSAGE, MG_WORD(*message_of(call)), sizeof *probed, call->place);

    if (probed)
        probed->posted_receive = posted_receive;
    return result;
}

static struct mg_posted_receive *take_probed(const MPI_Message *message)
{
    MG_TABLES_LOCKED;
    struct probed *probed = message ? mg_handles_find(MG_HANDLE_MESSAGE, MG_WORD(*message)) : NULL;
    struct mg_posted_receive *posted_receive = probed ? probed->posted_receive : NULL;

    mg_handles_forget(probed);
    return posted_receive;
}

int mg_messages_receive_probed(struct mg_checked_call *call)
{
    struct mg_posting posting = { .posted_receive = take_probed(message_of(call)) };
    MPI_Status room;
    const MPI_Status *status = want_status(call, &room);

    mg_region_prepare(&call->buffers[0].region);
    mg_matching_aim(posting.posted_receive, &call->buffers[0].region, call->place);
    if (!status)
        mg_loans_offer_shadow(call);
    int result = mg_call_forward(call);

    if (mg_call_is_blocking(call))
        mg_matching_complete(posting.posted_receive, status, result, call);
    else if (result == MPI_SUCCESS)
        mg_pending_adopt(call, &posting);
    else
        mg_matching_abandon(posting.posted_receive);
    return result;
}
