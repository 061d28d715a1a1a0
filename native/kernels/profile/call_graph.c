#include "call_graph.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "allocate.h"

/* Once it is past its free nodes, the tree may grow by half as many each time that the run grows
 * e-fold from this length. */
enum { FIRST_ADMISSION_INSTRUCTIONS = 4 << 20 };

static uint32_t add_node(struct call_graph *graph, struct stack_node node) {
    CS_GROW(graph->nodes, graph->node_capacity, graph->node_count + 1);
    graph->nodes[graph->node_count] = node;
    cs_rows_extend(&graph->by_node, (graph->node_count + 1) * ROWS_PER_NODE);
    return graph->node_count++;
}

static uint32_t add_call(struct call_graph *graph, struct call call) {
    size_t number = graph->by_call.count;
    CS_GROW(graph->calls, graph->call_capacity, number + 1);
    graph->calls[number] = call;
    cs_rows_extend(&graph->by_call, number + 1);
    return number;
}

void cs_call_graph_init(struct call_graph *graph, struct row_shape shape, size_t free_nodes) {
    memset(graph, 0, sizeof *graph);
    graph->by_call.shape = graph->by_node.shape = shape;
    graph->free_nodes = free_nodes;
    cs_pairs_init(&graph->call_numbers);
    cs_pairs_init(&graph->children);
    add_call(graph, (struct call){0});
    add_node(graph, (struct stack_node){0});
}

void cs_call_graph_deinit(struct call_graph *graph) {
    free(graph->calls);
    cs_rows_deinit(&graph->by_call);
    free(graph->nodes);
    cs_rows_deinit(&graph->by_node);
    cs_pairs_deinit(&graph->call_numbers);
    cs_pairs_deinit(&graph->children);
}

void cs_open_calls_init(struct open_calls *open, const struct call_graph *graph) {
    *open = (struct open_calls){.depth = 1, .in_tree = 1, .with_sparse = 1};
    cs_counted_init(&open->counted, graph->by_node.shape);
    cs_open_calls_grow(open);
    open->items[0] = (struct open_call){.node = ROOT_NODE};
}

void cs_open_calls_deinit(struct open_calls *open) {
    free(open->items);
    free(open->is_running.items);
    cs_rows_deinit(&open->counted.row);
}

void cs_open_calls_grow(struct open_calls *open) {
    CS_GROW(open->items, open->capacity, open->depth + 1);
}

static void flush_times(struct call_graph *graph, struct recent_lookup *recent) {
    graph->calls[recent->value].times += recent->times;
    recent->times = 0;
}

void cs_call_graph_flush(struct call_graph *graph) {
    for (size_t i = 0; i < 1 << RECENT_BITS; i++)
        flush_times(graph, &graph->recent_calls[i]);
}

void cs_call_graph_find_call(struct call_graph *graph, struct recent_lookup *recent, uint64_t key) {
    flush_times(graph, recent);
    uint32_t call = pairs_get(&graph->call_numbers, key, 0);
    if (!call) {
        call = add_call(graph, (struct call){key >> 32, key, 0});
        cs_pairs_put(&graph->call_numbers, key, 0, call);
    }
    *recent = (struct recent_lookup){key, call, 0};
}

/* A new node, or the ancestor into which a recursive call folds. */
static uint32_t add_child(struct call_graph *graph, uint32_t parent, const struct open_call *call) {
    uint32_t distinct = graph->nodes[parent].distinct + (call->call != 0);
    for (uint32_t node = parent; graph->nodes[node].distinct == distinct;
         node = graph->nodes[node].parent)
        if (graph->nodes[node].function == call->function)
            return node;
    return add_node(graph, (struct stack_node){parent, call->function, distinct});
}

void cs_call_graph_admit(struct call_graph *graph, struct open_calls *open) {
    for (; open->in_tree < open->depth; open->in_tree++) {
        struct open_call *call = &open->items[open->in_tree];
        uint64_t key = (uint64_t)call[-1].node << 32 | call->function;
        if (!(call->node = pairs_get(&graph->children, key, 0))) {
            call->node = add_child(graph, call[-1].node, call);
            cs_pairs_put(&graph->children, key, 0, call->node);
            *recent_lookup(graph->recent_children, key) =
                (struct recent_lookup){key, call->node, 0};
        }
    }
    if (graph->node_count > graph->free_nodes) {
        double excess = (double)(graph->node_count - graph->free_nodes) / graph->free_nodes;
        graph->next_admission = fmin(FIRST_ADMISSION_INSTRUCTIONS * exp(2 * excess), 0x1p63);
    }
}

/* The calls that began since the last such batch all began at these counts. */
void cs_call_graph_expect_sparse(struct call_graph *graph, struct open_calls *open,
                                 const int64_t *sparse) {
    const struct count_rows *rows = &graph->by_call;
    for (; open->with_sparse < open->depth; open->with_sparse++) {
        const struct open_call *call = &open->items[open->with_sparse];
        add_columns(half_row(rows, SPARSE, call->call), sparse, rows->shape.widths[SPARSE], -1);
        if (call->site_call)
            add_columns(half_row(rows, SPARSE, call->site_call), sparse, rows->shape.widths[SPARSE],
                        -1);
    }
    open->counted.lacks_sparse = true;
}

void cs_call_graph_sum_subtrees(const struct call_graph *graph, int64_t *rows, size_t width) {
    for (size_t node = graph->node_count - 1; node != ROOT_NODE; node--)
        for (size_t i = 0, parent = graph->nodes[node].parent; i < width; i++)
            rows[parent * width + i] += rows[node * width + i];
}
