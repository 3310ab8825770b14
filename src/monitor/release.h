/* Releases ranks from the waits that strict mode has added, if those hang. Monitor only. */
#pragma once

#include "monitor/state.h"

/* Returns true if an added wait is part of a hang, which then must not be reported. Releases the
   ranks from that wait, on this host or `everywhere`. */
bool mg_release_if_hung(struct mg_monitor *monitor, const struct mg_job *job, bool everywhere);

/* Carries out a release that another host has asked for. */
void mg_release_poll(struct mg_monitor *monitor);
