/* Reports how a member of a collective differs from the others. Application thread. */
#pragma once

#include "strict/checks/consensus.h"
#include "strict/tracking/communicators.h"

/* This rank's announcement does not agree with the consensus. */
MG_COLD void mg_dissent_report(const struct mg_communicator *comm, struct mg_fault_place place,
                               const struct mg_announcement *own,
                               const struct mg_announcement *consensus);

/* Reports if the announced amount is not what the transfers expect from that member. */
MG_COLD void mg_dissent_check_pair(const struct mg_communicator *comm, struct mg_fault_place place,
                                   const struct mg_transfer *transfers, size_t transfer_count,
                                   const struct mg_announcement *announcement);

/* Puts it on record that mismatches are suppressed at this place. The monitor finds them too, and
   may do so before the ranks, or where the ranks compare nothing. Takes the tables' lock. */
MG_COLD void mg_dissent_note_silence(struct mg_fault_place place);
