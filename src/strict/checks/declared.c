/* Makes an inquiry for each new line and variable, and keeps the replies. Application thread. */
#include "strict/checks/declared.h"

#include "calls/predefined.h"
#include "rank/frames.h"
#include "rank/rank.h"
#include "strict/tracking/sites.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum { MOST_INQUIRIES_PER_USE = 16, MOST_FUTILE_MODULES = 64, REPLY_WAIT_MS = 15000 };

/* A rank waits for replies this long in all, and for one part in RUN_SHARE of its run besides. */
enum { ALLOWANCE_MS = 15000, RUN_SHARE = 20 };

struct known {
    struct known *next;
    struct mg_bounds asked; /* all zero for whatever is on the heap */
    struct mg_inquiry_reply reply;
};

/* One parameter of one line, with one kind of datatype. */
struct use {
    struct mg_node node;
    struct known *known;
    unsigned inquiries;
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct mg_map uses = MG_MAP_EMPTY(uses);
static uint64_t futile_modules[MOST_FUTILE_MODULES];
static size_t futile_count;
static uint64_t first_ms, waited_ms;
static bool has_given_up; /* a late reply would be taken for that of the next request */

static uint64_t module_key(uint64_t module, enum mg_inquiry_kind kind)
{
    return module | (kind == MG_INQUIRY_STATIC);
}

static bool is_futile(uint64_t key)
{
    for (size_t i = 0; i < futile_count; i++)
        if (futile_modules[i] == key)
            return true;
    return false;
}

/* The wait does not count as time in the call, so that it is never taken for a hang. */
static struct mg_inquiry_reply inquire(const struct mg_inquiry_request *request, uint64_t module)
{
    struct mg_inquiry_reply reply = { .result = MG_INQUIRY_FUTILE };
    uint64_t key = module_key(module, request->kind), start_ms = mg_clock_ms();
    struct mg_suspended call;

    first_ms = first_ms ? first_ms : start_ms;
    if (!mg_record || has_given_up || is_futile(key) ||
        waited_ms > ALLOWANCE_MS + (start_ms - first_ms) / RUN_SHARE)
        return reply;
    mg_rank_note_modules();
    mg_record->inquiry.request = *request;
    mg_recorder_suspend(&call);
    has_given_up = !mg_rank_inquire(REPLY_WAIT_MS);
    mg_recorder_resume(&call);
    waited_ms += mg_clock_ms() - start_ms;
    if (!has_given_up)
        reply = mg_record->inquiry.reply;
    if (reply.result == MG_INQUIRY_FUTILE && futile_count < MOST_FUTILE_MODULES)
        futile_modules[futile_count++] = key;
    reply.name[sizeof reply.name - 1] = reply.type_name[sizeof reply.type_name - 1] = '\0';
    return reply;
}

static void add_piece(struct mg_inquiry_request *request, uint64_t address, uint32_t unit)
{
    static const uint8_t kinds[] = {
        [MG_READING_TEXT] = MG_SCALAR_CHARACTER,    [MG_READING_SIGNED] = MG_SCALAR_SIGNED,
        [MG_READING_UNSIGNED] = MG_SCALAR_UNSIGNED, [MG_READING_REAL] = MG_SCALAR_REAL,
        [MG_READING_COMPLEX] = MG_SCALAR_REAL,      [MG_READING_LOGICAL] = MG_SCALAR_LOGICAL,
    };
    uint32_t reading = mg_unit_reading(unit), bytes = mg_unit_bytes(unit);

    if (kinds[reading] != MG_SCALAR_ANY && (reading != MG_READING_TEXT || bytes == 1))
        request->pieces[request->piece_count++] =
            (struct mg_inquiry_piece){ address, kinds[reading],
                                       reading == MG_READING_COMPLEX ? bytes / 2 : bytes };
}

static void list_pieces(const struct mg_region *region, struct mg_inquiry_request *request)
{
    const struct mg_signature *signature = &region->type->signature;

    if (signature->unit) {
        add_piece(request, request->start, signature->unit);
        request->basic_type = signature->basic_type;
        return;
    }
    mg_region_prepare(region);
    const struct mg_layout *layout = __atomic_load_n(&region->type->layout, __ATOMIC_ACQUIRE);

    /* A piece may span several members, so its last element is compared as well as its first. */
    for (size_t i = 0; layout && i < layout->count && i < MG_INQUIRY_PIECES / 2; i++) {
        const struct mg_piece *piece = &layout->in_order[i];
        uint64_t start = region->address + (uint64_t)piece->offset;

        if (mg_unit_reading(piece->unit) == MG_READING_TEXT)
            continue;
        add_piece(request, start, piece->unit);
        add_piece(request, start + piece->bytes - mg_unit_bytes(piece->unit), piece->unit);
    }
}

static bool find_frame(uint64_t word, struct mg_inquiry_request *request)
{
    struct mg_stack_frame frame;

    if (!mg_frames_find(word, &frame))
        return false;
    request->return_address = frame.return_address;
    request->cfa = frame.cfa;
    memcpy(request->registers, frame.registers, sizeof frame.registers);
    return true;
}

static struct mg_inquiry_reply inquire_about(struct mg_inquiry_request *request, bool is_on_heap)
{
    uint64_t module = is_on_heap ? 0 : mg_sites_module(request->start),
             site = mg_context.frame->site;

    if (module) {
        request->kind = MG_INQUIRY_STATIC;
        return inquire(request, module);
    }
    if (!is_on_heap && find_frame(request->start, request)) {
        request->kind = MG_INQUIRY_STACK;
        return inquire(request, mg_sites_module(request->return_address));
    }
    request->kind = MG_INQUIRY_POINTER;
    module = mg_sites_module(site);
    if (request->piece_count == 0 || !request->basic_type ||
        is_futile(module_key(module, MG_INQUIRY_POINTER)) || !find_frame(site, request))
        return (struct mg_inquiry_reply){ .result = MG_INQUIRY_UNKNOWN };
    return inquire(request, module);
}

/* A variable that passed serves for any buffer within it. A fault holds only for the same buffer.
 */
static const struct known *recall(const struct use *use, struct mg_bounds bounds)
{
    const struct known *known = use->known;

    while (known &&
           !(known->asked.start == bounds.start &&
             (known->asked.end == bounds.end || !known->reply.end)) &&
           !(known->reply.result == MG_INQUIRY_FITS && known->reply.start <= bounds.start &&
             bounds.end <= known->reply.end))
        known = known->next;
    return known;
}

static struct use *use_of(uint64_t key)
{
    struct use *use = mg_map_find(&uses, key);

    if (!use && (use = mg_pool_alloc(sizeof *use))) {
        *use = (struct use){ 0 };
        mg_map_add(&uses, &use->node, key);
    }
    return use;
}

/* MPI is not called under the mutex, since a callback may need that. */
static const struct mg_inquiry_reply *look_up(const struct mg_checked_call *call,
                                              const struct mg_region *region, int parameter,
                                              bool is_on_heap)
{
    const struct mg_signature *signature = &region->type->signature;
    struct mg_bounds bounds = mg_region_bounds(region),
                     asked = is_on_heap ? (struct mg_bounds){ 0 } : bounds;

    pthread_mutex_lock(&mutex);
    struct use *use = use_of(mg_hash_extend(mg_hash_extend(call->place.site, (uint64_t)parameter),
                                            signature->unit ? signature->unit : signature->hash));
    const struct known *known = use ? recall(use, asked) : NULL;
    bool may_inquire = use && !known && use->inquiries < MOST_INQUIRIES_PER_USE;

    pthread_mutex_unlock(&mutex);
    struct known *fresh = may_inquire ? mg_pool_alloc(sizeof *fresh) : NULL;

    if (!fresh)
        return known ? &known->reply : NULL;
    struct mg_inquiry_request request = { .start = bounds.start, .end = bounds.end };

    list_pieces(region, &request);
    pthread_mutex_lock(&mutex);
    *fresh = (struct known){ use->known, asked, inquire_about(&request, is_on_heap) };
    use->known = fresh;
    use->inquiries++;
    pthread_mutex_unlock(&mutex);
    return &fresh->reply;
}

static void report_type(const struct mg_checked_call *call, const struct mg_region *region,
                        int parameter, const struct mg_inquiry_reply *reply)
{
    const char *datatype = mg_basic_type_name(region->type->signature.basic_type);

    mg_fault_report(&(struct mg_fault){ .check = MG_USAGE_VARIABLE_TYPE,
                                        .at = call->place,
                                        .other = region->type->handle.made,
                                        .flags = reply->result == MG_INQUIRY_SIGN_DIFFERS
                                                     ? MG_USAGE_TOLERATED
                                                     : 0 },
                    "passes the variable '%s' as '%s', which holds %s where the datatype has %s",
                    reply->name, mg_call_param_name(call, parameter), reply->type_name,
                    datatype ? datatype : "another type");
}

/* An irregular type may lead from one variable into another, unless one item of it stays inside. */
uint64_t mg_declared_check(struct mg_checked_call *call, const struct mg_region *region,
                           int parameter, bool is_on_heap, struct mg_variable *variable)
{
    const struct mg_inquiry_reply *reply = look_up(call, region, parameter, is_on_heap);
    struct mg_region first = { region->address, 1, region->type };
    uint64_t end = mg_region_bounds(region).end;

    variable->text[0] = '\0';
    if (!reply)
        return 0;
    if (reply->result == MG_INQUIRY_SIGN_DIFFERS || reply->result == MG_INQUIRY_TYPE_DIFFERS) {
        call->is_repeatable = false;
        report_type(call, region, parameter, reply);
    }
    if (!reply->end || end <= reply->end ||
        (region->type->irregular && mg_region_bounds(&first).end > reply->end))
        return 0;
    if (reply->result != MG_INQUIRY_TYPE_DIFFERS)
        (void)snprintf(variable->text, sizeof variable->text,
                       "the variable '%s' of %" PRIu64 " bytes", reply->name,
                       reply->end - reply->start);
    return end - reply->end;
}

/* A function that is called from two places may have returned between the calls. */
bool mg_declared_ignores_source(const uint64_t *sites, size_t count)
{
    struct mg_inquiry_request request = { .kind = MG_INQUIRY_SOURCE };

    for (size_t i = 0; i < count; i++) {
        if (!mg_record || mg_site_caller(&mg_record->paths, sites[i]) !=
                              mg_site_caller(&mg_record->paths, sites[0]))
            return false;
        request.pieces[request.piece_count++].address =
            mg_site_address(&mg_record->paths, sites[i]);
    }
    request.return_address = request.pieces[0].address;
    pthread_mutex_lock(&mutex);
    uint32_t result = inquire(&request, mg_sites_module(request.return_address)).result;

    pthread_mutex_unlock(&mutex);
    return result == MG_INQUIRY_IGNORES_SOURCE;
}
