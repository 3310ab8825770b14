/* Finds the ranks that wait for a reply, and wakes them. Monitor only. */
#include "monitor/inquiries.h"

#include "inspect/variables/declarations.h"
#include "monitor/events.h"

/* Debug information is large, and most inquiries come in a job's first moments. */
enum { KEEP_OPEN_MS = 30000 };

void mg_inquiries_serve(struct mg_monitor *monitor)
{
    if (monitor->options.check != MG_CHECK_STRICT)
        return;
    MG_EACH (slot, monitor->watch.processes) {
        struct mg_watched_process *process = *slot;
        struct mg_inquiry *inquiry = &process->record->inquiry;
        uint32_t asked = __atomic_load_n(&inquiry->asked, __ATOMIC_ACQUIRE);

        if (asked == inquiry->answered || process->gone)
            continue;
        if (!monitor->declarations)
            monitor->declarations = mg_declarations_open();
        inquiry->reply = mg_declarations_reply(monitor->declarations, process->record,
                                               process->foreign ? 0 : process->pid);
        mg_process_tell(&inquiry->answered, asked);
        monitor->inquired_ms = mg_monitor_now_ms(monitor);
    }
    if (monitor->declarations &&
        (mg_monitor_now_ms(monitor) - monitor->inquired_ms > KEEP_OPEN_MS ||
         mg_events_all_ended(monitor))) {
        mg_declarations_close(monitor->declarations);
        monitor->declarations = NULL;
    }
}
