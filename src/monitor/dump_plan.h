/* What the monitor does about a checkpoint by CRIU, which depends on where it runs. Monitor and
   steward. docs/checkpoints.md has the reasons. */
#pragma once

#include <stdbool.h>

enum mg_dump_plan {
    MG_DUMP_STAY_OUTSIDE, /* it is a child of the host's init, or the host has no CRIU */
    MG_DUMP_STEP_ASIDE,   /* if a dump comes to its anchor, it leaves before CRIU can stop it */
    MG_DUMP_GO_ALONG,     /* its container is frozen and saved whole, so it must be fit for that */
};

/* The steward calls this once, before it starts the monitor. For MG_DUMP_STEP_ASIDE the caller
   becomes the anchor, and only its child returns. */
void mg_dump_plan_make(void);

enum mg_dump_plan mg_dump_plan(void);

bool mg_dump_plan_sees_criu(void);

/* In the steward: whether CRIU is waiting for the anchor. */
bool mg_dump_plan_is_at_anchor(void);

/* In the steward, as it ends. */
void mg_dump_plan_release_anchor(void);

/* In the monitor: whether it has been saved and restored. */
bool mg_dump_plan_has_gone_along(void);
