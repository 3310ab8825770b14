/* A set of address ranges that can be searched for overlaps: a treap by start, in which each node
   knows the furthest end below it. Application thread, under the tables' lock. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct mg_span_node {
    uint64_t start, end;
    uint64_t furthest_end;
    struct mg_span_node *below[2];
};

/* These two return the new root. */
struct mg_span_node *mg_spans_add(struct mg_span_node *root, struct mg_span_node *node);
struct mg_span_node *mg_spans_remove(struct mg_span_node *root, const struct mg_span_node *node);

/* Offers each node that overlaps the range until `accept` returns true. Returns whether it did. If
 * it is null, any node is accepted. */
bool mg_spans_search(const struct mg_span_node *root, uint64_t start, uint64_t end,
                     bool (*accept)(const struct mg_span_node *node, void *context), void *context);
