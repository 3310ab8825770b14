/* The monitor's event loop: new ranks, alerts, deaths, signals and sampling. Monitor only.

   It records what has happened and leaves the decisions to main.c, so any part may wait in it. */
#pragma once

#include "monitor/state.h"

bool mg_events_open(struct mg_monitor *monitor);

/* Returns how many ranks have joined. */
size_t mg_events_adopt(struct mg_monitor *monitor);

/* Waits for an event or the next sample, for at most `most_ms`, and records what has happened. */
void mg_events_wait(struct mg_monitor *monitor, uint64_t most_ms);

/* Wakes every rank that waits for its alert to be served. */
void mg_events_serve_all(struct mg_monitor *monitor);

/* While it is held, a launcher that exits with an error first waits for the report. */
void mg_events_hold_launcher(struct mg_monitor *monitor, bool hold);

/* Whether every rank is gone or has finalized and is leaving. */
bool mg_events_all_ended(const struct mg_monitor *monitor);

/* The longest wait of a living rank here. */
uint64_t mg_events_longest_wait_ms(const struct mg_monitor *monitor);
