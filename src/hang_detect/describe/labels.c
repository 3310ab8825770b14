/* Numbers the communicators that have no name, and explains the numbers. Monitor or offline. */
#include "hang_detect/describe/labels.h"

#include "calls/calls.h"
#include "hang_detect/describe/words.h"

#include <inttypes.h>
#include <stdlib.h>

struct mg_numbering {
    MG_LIST(const struct mg_job_comm *) comms; /* number 1 first */
    struct mg_idmap numbers;                   /* by id */
};

static const char *noun_of(const struct mg_comm *comm)
{
    return comm->kind == MG_COMM_WINDOW ? "window" : "comm";
}

bool mg_labels_apply_to(const struct mg_comm *comm)
{
    return !comm->name[0] && comm->id != MG_COMM_ID_WORLD &&
           (comm->kind == MG_COMM_INTER ||
            (comm->size > 1 && (comm->kind == MG_COMM_INTRA || comm->kind == MG_COMM_WINDOW)));
}

/* A rank lists its communicators in the order in which it made them. So in this order a number
   stays the same when the job goes on to make more. */
static int by_age(const void *a, const void *b)
{
    const struct mg_comm_holder *x = (*(const struct mg_job_comm *const *)a)->holders.items;
    const struct mg_comm_holder *y = (*(const struct mg_job_comm *const *)b)->holders.items;
    ptrdiff_t later = (x->comm - x->rank->comms.items) - (y->comm - y->rank->comms.items);

    return later ? (int)later : x->rank->world_rank - y->rank->world_rank;
}

static const struct mg_numbering *numbering_of(struct mg_analysis *analysis)
{
    struct mg_arena *arena = &analysis->arena;

    if (analysis->numbering)
        return analysis->numbering;
    struct mg_numbering *numbering = MG_NEW(arena, struct mg_numbering, 1);
    mg_comms_index(analysis);
    MG_EACH (comm, analysis->comms)
        if (mg_labels_apply_to((*comm)->sample))
            *MG_PUSH(arena, numbering->comms) = *comm;
    if (numbering->comms.count)
        qsort(numbering->comms.items, numbering->comms.count, sizeof(void *), by_age);
    for (uint32_t i = 0; i < numbering->comms.count; i++)
        *mg_idmap_at(arena, &numbering->numbers, numbering->comms.items[i]->sample->id) = i + 1;
    return analysis->numbering = numbering;
}

const char *mg_labels_name(struct mg_analysis *analysis, const struct mg_comm *comm)
{
    uint32_t number =
        mg_labels_apply_to(comm) ? mg_idmap_get(&numbering_of(analysis)->numbers, comm->id) : 0;

    return number ? mg_words(analysis, "%s %" PRIu32, noun_of(comm), number) : NULL;
}

/* A group may list its ranks in any order, and a set is cheap to fill only in ascending order. */
static const char *name_group(struct mg_analysis *analysis, const struct mg_comm_group *group)
{
    int32_t world_size = analysis->job->world_size, known = 0;
    struct mg_arena scratch = { 0 };
    bool *is_member = MG_NEW(&scratch, bool, (size_t)world_size);
    struct mg_rankset members = { 0 };

    for (int32_t i = 0; i < group->size && i < world_size; i++) {
        int32_t world_rank = mg_comms_world_rank(group, i);
        if (world_rank >= 0 && world_rank < world_size) {
            is_member[world_rank] = true;
            known++;
        }
    }
    for (int32_t world_rank = 0; world_rank < world_size; world_rank++)
        if (is_member[world_rank])
            mg_rankset_add(&scratch, &members, world_rank);
    const char *ranks = mg_words_ranks(analysis, &members);
    mg_arena_free(&scratch);

    if (known == group->size)
        return ranks;
    const char *size =
        mg_words(analysis, "%" PRId32 " process%s", group->size, group->size == 1 ? "" : "es");
    return known ? mg_words(analysis, "%s, among them %s", size, ranks) : size;
}

static const char *name_meaning(struct mg_analysis *analysis, const struct mg_job_comm *comm)
{
    const struct mg_comm *sample = comm->sample;
    const char *text = name_group(analysis, &comm->groups[0]);

    if (mg_comms_is_inter(comm))
        text = mg_words(analysis, "an intercommunicator between %s and %s", text,
                        name_group(analysis, &comm->groups[1]));
    if (sample->call)
        text = mg_words(analysis, "%s, made by %s", text, mg_call_name(sample->call));
    if (sample->call && sample->site)
        text =
            mg_words(analysis, "%s at %s", text,
                     mg_path_phrase(&analysis->arena, &analysis->job->locations, sample->site, 0));
    return text;
}

static void explain(struct mg_analysis *analysis, const char *noun, unsigned long number,
                    struct mg_arena *arena, struct mg_labels *labels)
{
    const struct mg_numbering *numbering = numbering_of(analysis);

    if (number > numbering->comms.count)
        return;
    const struct mg_job_comm *comm = numbering->comms.items[number - 1];
    const char *name = mg_labels_name(analysis, comm->sample);
    if (strcmp(noun, noun_of(comm->sample)) == 0 && !mg_findings_label(labels, name))
        *MG_PUSH(arena, labels->all) =
            (struct mg_label){ mg_arena_text(arena, name),
                               mg_arena_text(arena, name_meaning(analysis, comm)) };
}

/* Adds the labels that occur in `text`, which may be null, unless the list has them. */
static void explain_text(struct mg_analysis *analysis, const char *text, struct mg_arena *arena,
                         struct mg_labels *labels)
{
    static const char *const nouns[] = { "comm", "window" };

    for (const char *word = text; word; word = strchr(word, ' ')) {
        word += *word == ' ';
        for (size_t i = 0; i < MG_LENGTH(nouns); i++) {
            size_t length = strlen(nouns[i]);
            if (strncmp(word, nouns[i], length) == 0 && word[length] == ' ' &&
                word[length + 1] >= '1' && word[length + 1] <= '9')
                explain(analysis, nouns[i], strtoul(word + length, NULL, 10), arena, labels);
        }
    }
}

void mg_labels_explain(struct mg_analysis *analysis, struct mg_findings *findings)
{
    struct mg_arena *arena = &findings->arena;

    MG_EACH (finding, findings->all) {
        explain_text(analysis, finding->summary, arena, &finding->labels);
        MG_EACH (site, finding->sites)
            explain_text(analysis, site->state, arena, &finding->labels);
        MG_EACH (note, finding->notes)
            explain_text(analysis, *note, arena, &finding->labels);
    }

    MG_EACH (group, findings->groups)
        explain_text(analysis, group->site.state, arena, &findings->labels);
    MG_EACH (edge, findings->edges)
        explain_text(analysis, edge->reason, arena, &findings->labels);
    MG_EACH (history, findings->histories)
        MG_EACH (call, history->calls)
            explain_text(analysis, call->text, arena, &findings->labels);
    MG_EACH (message, findings->messages)
        explain_text(analysis, message->comm, arena, &findings->labels);
}
