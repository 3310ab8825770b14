/* Every live block in order of address: a treap whose priorities are hashes of the addresses.
   Application thread, in strict mode only. The nodes lie outside the heap, out of reach of the
   overruns that they help to find. */
#include "malloc_guard/index.h"

#include "base/hash.h"
#include "malloc_guard/state.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { SLAB_BYTES = 256 << 10 };

struct node {
    struct node *lower, *higher;
    struct mg_heap_block block;
};

static struct node *root, *spare_nodes;

static void recycle(struct node *node)
{
    node->higher = spare_nodes;
    spare_nodes = node;
}

static struct node *new_node(void)
{
    if (!spare_nodes) {
        int saved_errno = errno;
        long slab = syscall(SYS_mmap, NULL, (size_t)SLAB_BYTES, PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS, -1, 0L);
        errno = saved_errno;
        if (slab == -1)
            return NULL;
        for (size_t i = 0; i < SLAB_BYTES / sizeof(struct node); i++)
            recycle((struct node *)slab + i);
    }
    struct node *node = spare_nodes;
    spare_nodes = node->higher;
    return node;
}

static uint64_t priority(const struct node *node)
{
    return mg_hash_word(node->block.start);
}

static struct node **branch_towards(struct node *node, uintptr_t address)
{
    return address < node->block.start ? &node->lower : &node->higher;
}

/* The link to the last block that starts at or before the address, or null. */
static struct node **link_at_or_before(uintptr_t address)
{
    struct node **found = NULL;
    for (struct node **link = &root; *link; link = branch_towards(*link, address))
        if ((*link)->block.start <= address)
            found = link;
    return found;
}

static void cut_out(struct node **link)
{
    struct node *lower = (*link)->lower, *higher = (*link)->higher;

    recycle(*link);
    while (lower && higher) {
        if (priority(lower) > priority(higher)) {
            *link = lower;
            link = &lower->higher;
            lower = *link;
        } else {
            *link = higher;
            link = &higher->lower;
            higher = *link;
        }
    }
    *link = lower ? lower : higher;
}

static void insert(struct node *node)
{
    uintptr_t start = node->block.start;
    struct node **link = &root;
    while (*link && priority(*link) > priority(node))
        link = branch_towards(*link, start);

    struct node *rest = *link, **lower = &node->lower, **higher = &node->higher;
    *link = node;
    while (rest) {
        struct node **onward = branch_towards(rest, start);
        if (onward == &rest->higher) {
            *lower = rest;
            lower = onward;
        } else {
            *higher = rest;
            higher = onward;
        }
        rest = *onward;
    }
    *lower = *higher = NULL;
}

/* An empty block still has an address of its own, and any access to it is an overrun. */
static uintptr_t last_address(const struct mg_heap_block *block)
{
    return block->start + (block->bytes ? block->bytes - 1 : 0);
}

void mg_index_add(const struct mg_heap_block *block)
{
    pthread_mutex_lock(&mg_guard_lock);

    /* Blocks that it overlaps were freed behind the guard's back. */
    struct node **link;
    while ((link = link_at_or_before(last_address(block))) &&
           last_address(&(*link)->block) >= block->start)
        cut_out(link);

    struct node *node = new_node();
    if (node) {
        node->block = *block;
        insert(node);
    }
    pthread_mutex_unlock(&mg_guard_lock);
}

struct mg_heap_block mg_index_take(const void *start)
{
    struct mg_heap_block block = { 0 };

    pthread_mutex_lock(&mg_guard_lock);
    struct node **link = link_at_or_before((uintptr_t)start);
    if (link && (*link)->block.start == (uintptr_t)start) {
        block = (*link)->block;
        cut_out(link);
    }
    pthread_mutex_unlock(&mg_guard_lock);
    return block;
}

bool mg_malloc_find_block(const void *address, struct mg_heap_block *block)
{
    if (!mg_guard.indexes_blocks || !mg_guard_enter())
        return false;

    pthread_mutex_lock(&mg_guard_lock);
    struct node **link = link_at_or_before((uintptr_t)address);
    bool found = link && (uintptr_t)address <= last_address(&(*link)->block);
    if (found)
        *block = (*link)->block;
    pthread_mutex_unlock(&mg_guard_lock);
    mg_guard_leave();
    return found;
}
