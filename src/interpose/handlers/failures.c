/* Corrects the record after a collective on the program's data has failed. Application thread. */
#include "interpose/handlers/failures.h"

#include "interpose/errors/errors.h"
#include "interpose/handlers/collectives.h"

/* The reverse of mg_digest_add. */
static void take_back(const struct mg_counted *call)
{
    const struct mg_cache_entry *cached = call->cached;
    struct mg_comm *published = call->comm->published;
    struct mg_digest *digest = &published->digest;
    uint64_t seq = call->comm->seq--, weight = mg_digest_weight(seq);

    __atomic_store_n(&digest->seq, MG_DIGEST_BUSY, __ATOMIC_RELAXED);
    __atomic_thread_fence(__ATOMIC_RELEASE);
    digest->operation -= cached->terms.operation * weight;
    digest->size -= cached->terms.size * weight;
    digest->type -= cached->terms.type * weight;
    digest->untyped -= cached->term_flags ? weight : 0;
    digest->packed -= cached->term_flags & MG_OP_UNSIZED ? weight : 0;
    published->size_balance -= call->size_balance;
    published->type_balance -= call->type_balance;
    cached->site_total->digest -=
        (cached->terms.operation + cached->terms.size + cached->terms.type) * weight;
    if (--cached->site_total->count == 0) {
        /* The line's next call gets a new total, with the right first number. */
        cached->site_total->comm_id = 0;
        mg_cache_outdate();
    }
    for (size_t i = 0; i < MG_COMM_MARKS; i++)
        if (published->marks[i].seq == seq)
            published->marks[i].seq = 0;
    call->op->kind = MG_OP_OTHER;
    call->op->seq = 0;
    mg_digest_end(call->comm, seq - 1);
}

void mg_collective_correct(const struct mg_counted *call, int result)
{
    if (!call->comm->id)
        return;
    enum mg_failure failure = mg_errors_judge_collective(result);

    if (failure == MG_FAILURE_REFUSED && call->cached)
        take_back(call);
    else if (failure != MG_FAILURE_COUNTED)
        mg_collective_failed(call->comm);
}
