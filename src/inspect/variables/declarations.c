/* Passes an inquiry to the child, and takes its reply. Monitor only. */
#include "inspect/variables/declarations.h"

#include "base/clock.h"
#include "inspect/child.h"
#include "inspect/variables/search.h"
#include "snapshot/reader/address_map.h"

#include <sys/mman.h>

enum { TIMEOUT_MS = 5000 };

/* It lies in memory that the child shares. Only the location travels as a job. */
struct mg_declarations {
    struct mg_child child;
    struct mg_inquiry_request request;
    struct mg_inquiry_reply reply;
};

static bool answer(uint32_t topic, struct mg_job *job, void *context)
{
    static struct mg_variable_search search;
    struct mg_declarations *declarations = context;

    (void)topic;
    search.peek.pid = job->ranks.items[0].process.pid;
    search.peek.denied = search.peek.pid == 0;
    MG_EACH (location, job->locations.all)
        mg_variables_search(&search, location, &declarations->request, &declarations->reply);
    return true;
}

struct mg_declarations *mg_declarations_open(void)
{
    struct mg_declarations *declarations =
        mmap(NULL, sizeof *declarations, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

    if (declarations == MAP_FAILED)
        return NULL;
    declarations->child = (struct mg_child){ .answer = answer, .context = declarations };
    return declarations;
}

void mg_declarations_close(struct mg_declarations *declarations)
{
    if (!declarations)
        return;
    mg_child_stop(&declarations->child);
    munmap(declarations, sizeof *declarations);
}

struct mg_inquiry_reply mg_declarations_reply(struct mg_declarations *declarations,
                                              const struct mg_record *record, int32_t pid)
{
    struct mg_inquiry_reply reply = { .result = MG_INQUIRY_FUTILE };
    struct mg_job question = { .world_size = 1 }, echo = { 0 };
    struct mg_address_map map = { .live_pid = pid };

    if (!declarations)
        return reply;
    const struct mg_inquiry_request *request = &declarations->request;

    declarations->request = record->inquiry.request;
    declarations->reply = (struct mg_inquiry_reply){ 0 };
    MG_PUSH(&question.arena, question.hosts)->name = "";
    MG_PUSH(&question.arena, question.ranks)->process.pid = pid;
    mg_address_map_add_recorded(&map, &record->modules);
    const struct mg_location *location = mg_locations_find(
        &question.locations,
        mg_address_map_locate(&map, &question,
                              request->kind == MG_INQUIRY_STATIC ? request->start
                                                                 : request->return_address - 1,
                              MG_CALLEE_UNKNOWN));

    /* The debug files of MPI and of the runtimes are large, and their buffers are not the user's.
     */
    if (location && location->module && location->owner <= MG_OWNER_LIBRARY &&
        mg_child_ask(&declarations->child, 0, &question, &echo, mg_clock_ms() + TIMEOUT_MS) ==
            MG_CHILD_ANSWERED)
        reply = declarations->reply;
    mg_address_map_free(&map);
    mg_arena_free(&question.arena);
    mg_arena_free(&echo.arena);
    return reply;
}
