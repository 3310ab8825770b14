/* Corrects the record after a collective on the program's data has failed. Application thread. */
#include "interpose/handlers/failures.h"

#include "interpose/errors/errors.h"
#include "interpose/handlers/collectives.h"

static void take_back(const struct mg_counted *call)
{
    call->op->kind = MG_OP_OTHER;
    call->op->seq = 0;
    mg_digest_take_back(call->cached, call->size_balance, call->type_balance);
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
