/* The treap of address ranges: a search tree that random priorities keep balanced. A node's own
   address breaks ties, and a hash of it is the priority. Application thread. */
#include "strict/tracking/spans.h"

#include "base/hash.h"

// NOLINTBEGIN(misc-no-recursion): the depth is logarithmic

static bool outranks(const struct mg_span_node *a, const struct mg_span_node *b)
{
    return mg_hash_word((uintptr_t)a) > mg_hash_word((uintptr_t)b);
}

static int side_for(const struct mg_span_node *node, const struct mg_span_node *root)
{
    return node->start != root->start ? node->start > root->start
                                      : (uintptr_t)node > (uintptr_t)root;
}

static struct mg_span_node *refresh(struct mg_span_node *node)
{
    node->furthest_end = node->end;
    for (int side = 0; side < 2; side++)
        if (node->below[side] && node->below[side]->furthest_end > node->furthest_end)
            node->furthest_end = node->below[side]->furthest_end;
    return node;
}

struct mg_span_node *mg_spans_add(struct mg_span_node *root, struct mg_span_node *node)
{
    if (!root) {
        node->below[0] = node->below[1] = NULL;
        return refresh(node);
    }
    int side = side_for(node, root);
    struct mg_span_node *child = root->below[side] = mg_spans_add(root->below[side], node);

    if (!outranks(child, root))
        return refresh(root);
    root->below[side] = child->below[!side];
    child->below[!side] = refresh(root);
    return refresh(child);
}

static struct mg_span_node *join(struct mg_span_node *low, struct mg_span_node *high)
{
    if (!low || !high)
        return low ? low : high;
    if (outranks(low, high)) {
        low->below[1] = join(low->below[1], high);
        return refresh(low);
    }
    high->below[0] = join(low, high->below[0]);
    return refresh(high);
}

struct mg_span_node *mg_spans_remove(struct mg_span_node *root, const struct mg_span_node *node)
{
    if (!root)
        return NULL;
    if (root == node)
        return join(root->below[0], root->below[1]);
    int side = side_for(node, root);

    root->below[side] = mg_spans_remove(root->below[side], node);
    return refresh(root);
}

bool mg_spans_search(const struct mg_span_node *root, uint64_t start, uint64_t end,
                     bool (*accept)(const struct mg_span_node *node, void *context), void *context)
{
    if (!root || root->furthest_end <= start)
        return false;
    if (mg_spans_search(root->below[0], start, end, accept, context))
        return true;
    return root->start < end && ((root->end > start && (!accept || accept(root, context))) ||
                                 mg_spans_search(root->below[1], start, end, accept, context));
}

// NOLINTEND(misc-no-recursion)
