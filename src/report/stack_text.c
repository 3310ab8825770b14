/* The stack tree as text. Monitor or offline. */
#include "report/plain.h"
#include "report/sections.h"
#include "report/stack_tree.h"

/* Of a longer run of frames only both ends are shown. */
enum { MOST_FRAMES_IN_BRANCH = 24 };

static size_t function_width(struct mg_printer *printer, const struct mg_branch *branch)
{
    size_t widest = 0;
    MG_EACH (frame, branch->frames.all) {
        size_t width = mg_plain_width(mg_print_name(printer, frame->source.function));
        widest = width > widest ? width : widest;
    }
    return widest;
}

static void print_frames(struct mg_printer *printer, const struct mg_branch *branch,
                         const char *margin)
{
    struct mg_arena *arena = &printer->arena;
    size_t count = branch->frames.all.count, width = function_width(printer, branch);
    for (size_t i = 0; i < count; i++) {
        if (count > MOST_FRAMES_IN_BRANCH + 1 && i == MOST_FRAMES_IN_BRANCH / 2) {
            size_t skipped = count - MOST_FRAMES_IN_BRANCH;
            mg_print_line(printer, MG_STYLE_FAINT, "%s... %zu more frames", margin, skipped);
            i += skipped;
        }
        const struct mg_shown_frame *frame = &branch->frames.all.items[i];
        const char *function = mg_print_name(printer, frame->source.function);
        int gap = width > 0 ? (int)(width - mg_plain_width(function)) + 2 : 0;
        mg_print_line(printer,
                      frame->owner == MG_OWNER_APPLICATION ? MG_STYLE_NORMAL : MG_STYLE_FAINT,
                      "%s%s%*s%s", margin, function, gap, "", mg_frame_place(arena, frame));
    }
}

static const char *label_of(struct mg_printer *printer, const struct mg_branch *branch)
{
    const char *ranks = mg_rankset_phrase(&printer->arena, &branch->ranks);
    if (branch->threads == mg_rankset_count(&branch->ranks))
        return ranks;
    return mg_arena_printf(&printer->arena, "%s, %zu threads", ranks, branch->threads);
}

/* Whether it is a thread that MPI itself has started. */
static bool is_helper_of_mpi(const struct mg_branch *branch)
{
    const struct mg_shown_frame *first = branch->frames.all.items;
    return !branch->has_application && first->owner == MG_OWNER_MPI && !first->source.function;
}

static void print_children(struct mg_printer *printer, const struct mg_branch *parent,
                           const char *margin)
{
    for (size_t i = 0; i < parent->children.count; i++) {
        const struct mg_branch *branch = parent->children.items[i];
        bool last = i + 1 == parent->children.count;
        const char *inner = mg_arena_printf(&printer->arena, "%s%s", margin, last ? "   " : "|  ");
        const char *fork = last ? "`-" : "+-", *label = label_of(printer, branch);
        if (is_helper_of_mpi(branch)) {
            mg_print_line(printer, MG_STYLE_FAINT, "%s%s %s (MPI's own)", margin, fork, label);
            continue;
        }
        mg_print_line(printer, MG_STYLE_NORMAL, "%s%s %s", margin, fork, label);
        print_frames(printer, branch, inner);
        print_children(printer, branch, inner);
    }
}

void mg_section_stacks(struct mg_printer *printer)
{
    struct mg_stack_tree tree = mg_stack_tree_merge(&printer->arena, printer->report);
    if (tree.root.children.count == 0)
        return;

    mg_print_heading(printer, "Stacks of all threads, outermost call first");
    print_children(printer, &tree.root, "  ");
    if (tree.threads_left_out > 0)
        mg_print_line(printer, MG_STYLE_NORMAL, "  left out: %s with rarer stacks",
                      mg_print_count(printer, tree.threads_left_out, "thread"));
    if (tree.ranks_without_stack.spans.count > 0)
        mg_print_line(printer, MG_STYLE_NORMAL, "  no stack was taken of %s",
                      mg_rankset_phrase(&printer->arena, &tree.ranks_without_stack));
}
