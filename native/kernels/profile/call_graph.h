/* Inclusive counts by call, and own counts by call stack, in memory that does not follow the
 * length of the run.
 *
 * A call's inclusive counts are its thread's counts at the return less those at the entry, so they
 * are exact without any record of whole stacks. Only the outermost call of a recursion gets them.
 *
 * Stacks form a tree, which takes every stack while it is small. From then on it takes the running
 * stack at intervals that grow with the run, so a stack gets in the sooner the more it counts.
 * Until then its counts are among the "smaller calls" of its deepest ancestor in the tree.
 * Recursion is folded once it brings no new function onto the stack: `a b a b a` stays `a b a`. */
#pragma once
#include "count_rows.h"
#include "export.h"
#include "table.h"

enum { ROOT_NODE };
enum { OWN_ROW, SMALLER_CALLS_ROW, ROWS_PER_NODE };

/* With a function of 0, it stands for a site as a whole: see call_graph_push. */
struct call {
    uint32_t site, function;
    uint64_t times;
};

struct stack_node {
    uint32_t parent, function;
    uint32_t distinct; /* functions from the root to here */
};

/* A lookup that was made lately. The full tables are too sparse to stay in a host's caches. */
struct recent_lookup {
    uint64_t key;
    uint32_t value;
    uint32_t times; /* of a call: those that `calls` has yet to be told of */
};

enum { RECENT_BITS = 13 };

struct call_graph {
    struct call *calls; /* the first is unused */
    size_t call_capacity;
    struct count_rows by_call;
    struct pair_table call_numbers; /* (site << 32 | function, 0) -> call */

    struct stack_node *nodes; /* parents before children */
    size_t node_count, node_capacity;
    struct count_rows by_node;
    struct pair_table children; /* (parent << 32 | function, 0) -> node */
    size_t free_nodes;          /* how many the tree takes without condition */
    uint64_t instructions;      /* of all threads */
    uint64_t next_admission;    /* the value of `instructions` from which it takes a stack again */

    struct recent_lookup recent_calls[1 << RECENT_BITS], recent_children[1 << RECENT_BITS];
};

/* The calls that one thread has yet to return from. */
struct open_calls {
    struct open_call {
        uint32_t function, node;
        uint32_t call;      /* 0 if the function is also further down */
        uint32_t site_call; /* 0 unless it counts for a site too */
    } *items;               /* the first stands for the root */
    size_t depth, capacity;
    size_t in_tree; /* how many of them have their node */
    size_t with_sparse; /* how many have taken the sparse counts at their entry off their rows */
    struct flags is_running; /* by function */
    struct counted counted;  /* as far as the tree has them */
    uint64_t instructions;   /* likewise */
};

void cs_call_graph_init(struct call_graph *graph, struct row_shape shape, size_t free_nodes);
void cs_call_graph_deinit(struct call_graph *graph);
void cs_open_calls_init(struct open_calls *open, const struct call_graph *graph);
void cs_open_calls_deinit(struct open_calls *open);

/* Before a batch that is not quiet. */
void cs_call_graph_expect_sparse(struct call_graph *graph, struct open_calls *open,
                                 const int64_t *sparse);

/* Brings the calls' `times` up to date. */
CS_EXPORT void cs_call_graph_flush(struct call_graph *graph);
/* Turns `rows`, which has one of `width` counts for each node, into the sums of subtrees. */
CS_EXPORT void cs_call_graph_sum_subtrees(const struct call_graph *graph, int64_t *rows,
                                          size_t width);

/* The slow parts of the functions below. */
void cs_call_graph_find_call(struct call_graph *graph, struct recent_lookup *recent, uint64_t key);
void cs_call_graph_admit(struct call_graph *graph, struct open_calls *open);
void cs_open_calls_grow(struct open_calls *open);

static inline struct recent_lookup *recent_lookup(struct recent_lookup *table, uint64_t key) {
    return &table[key * 0x9e3779b97f4a7c15 >> (64 - RECENT_BITS)];
}

static inline uint32_t call_graph_count_call(struct call_graph *graph, uint64_t key, bool is_call) {
    struct recent_lookup *recent = recent_lookup(graph->recent_calls, key);
    if (__builtin_expect(recent->key != key || recent->times == UINT32_MAX, 0))
        cs_call_graph_find_call(graph, recent, key);
    recent->times += is_call;
    return recent->value;
}

/* Gives the present stack its counts. Call it before the stack changes. */
static inline void call_graph_update(struct call_graph *graph, struct open_calls *open,
                                     const struct running_totals *now) {
    graph->instructions += now->instructions - open->instructions;
    open->instructions = now->instructions;
    bool is_missing = open->in_tree < open->depth;
    if (__builtin_expect(is_missing & (graph->instructions >= graph->next_admission), 0)) {
        cs_call_graph_admit(graph, open);
        is_missing = false;
    }
    size_t row = (size_t)open->items[open->in_tree - 1].node * ROWS_PER_NODE + is_missing;
    begin_change(&open->counted, now);
    add_change(&graph->by_node, row, &open->counted);
    end_change(&open->counted, now);
}

/* `function` is not 0. `is_call` is false for a frame that is resumed or inherited. Unless
 * `outer_site` is 0, the counts also go to that site as a whole. */
static inline void call_graph_push(struct call_graph *graph, struct open_calls *open,
                                   const struct running_totals *now, uint32_t site,
                                   uint32_t function, bool is_call, uint32_t outer_site) {
    uint64_t key = (uint64_t)site << 32 | function;
    uint32_t call = call_graph_count_call(graph, key, is_call), node = ROOT_NODE;
    call = flags_test_and_set(&open->is_running, function) ? 0 : call;
    rows_add(&graph->by_call, call, now->counts, -1, !now->is_quiet);
    uint32_t site_call =
        outer_site ? call_graph_count_call(graph, (uint64_t)outer_site << 32, false) : 0;
    if (site_call)
        rows_add(&graph->by_call, site_call, now->counts, -1, !now->is_quiet);

    if (open->in_tree == open->depth) {
        key = (uint64_t)open->items[open->depth - 1].node << 32 | function;
        struct recent_lookup *recent = recent_lookup(graph->recent_children, key);
        if (__builtin_expect(recent->key != key, 0))
            *recent = (struct recent_lookup){key, pairs_get(&graph->children, key, 0), 0};
        node = recent->value;
        open->in_tree += node != ROOT_NODE;
    }
    if (__builtin_expect(open->depth == open->capacity, 0))
        cs_open_calls_grow(open);
    open->items[open->depth++] = (struct open_call){function, node, call, site_call};
    open->with_sparse = now->is_quiet ? open->with_sparse : open->depth;
}

static inline void call_graph_pop(struct call_graph *graph, struct open_calls *open,
                                  const struct running_totals *now) {
    const struct open_call *top = &open->items[--open->depth];
    open->in_tree -= open->in_tree > open->depth;
    open->is_running.items[top->function] = !top->call;
    bool with_sparse = open->with_sparse > open->depth;
    open->with_sparse -= with_sparse;
    rows_add(&graph->by_call, top->call, now->counts, 1, with_sparse);
    if (top->site_call)
        rows_add(&graph->by_call, top->site_call, now->counts, 1, with_sparse);
}
