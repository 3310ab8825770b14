/* A rank's gate, at which a checkpoint waits for the monitor. Runs in the rank; async-signal-safe.

   CRIU opens the file of each mapping, from the lowest address up. The gate is an empty file with
   no name, mapped just below the record. It has a lease, so that whoever opens it waits until the
   monitor gives the lease up. monitor/checkpoint.c has the other side. */
#pragma once

#include "record/layout.h"

/* Makes a gate and hands it to the monitor of `segment`. Never waits. Returns false if no monitor
   is listening yet, or if the kernel has no leases. */
bool mg_gate_offer(struct mg_record *record, const char *segment);
