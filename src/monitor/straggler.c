/* Ends a launcher that has deadlocked after its job failed. Monitor only. */
#include "monitor/straggler.h"

#include "base/message.h"
#include "monitor/outlet.h"
#include "record/clock.h"

#include <poll.h>
#include <signal.h>
#include <unistd.h>

enum { GLANCE_MS = 20, DEADLOCKED_MS = 5000, PATIENCE_MS = 30000 };

static void end_launcher(const struct mg_launcher *launcher)
{
    int outlet_fd = mg_outlet_open(launcher);

    if (outlet_fd >= 0 && dup2(outlet_fd, STDERR_FILENO) >= 0)
        mg_message("killing the launcher: it has hung on its way out, and its ranks are gone");
    if (!mg_launcher_has_died(launcher))
        kill(launcher->pid, SIGKILL);
}

void mg_straggler_see_out(const struct mg_launcher *launcher)
{
    uint64_t deadline_ms = mg_clock_ms() + PATIENCE_MS;
    unsigned locked_ms = 0; /* by glances, so that a suspension of the job adds nothing */

    while (launcher->pid && !mg_launcher_has_died(launcher) && mg_clock_ms() < deadline_ms) {
        locked_ms = mg_launcher_awaits_lock(launcher) ? locked_ms + GLANCE_MS : 0;
        if (locked_ms >= DEADLOCKED_MS) {
            end_launcher(launcher);
            return;
        }
        poll(NULL, 0, GLANCE_MS);
    }
}
