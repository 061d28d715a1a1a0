/* Finds the CPython code object that an address of bytecode belongs to, and numbers Python's
 * functions and lines. Code objects with the same names and line table are kept once, whatever
 * their address or process, so a loop around exec() takes no memory. */
#pragma once
#include "python_code.h"
#include "table.h"
#include "trace.h"

/* Whose code a file holds. Python gives the patterns (symbols/cpython.py). */
enum python_origin {
    OWN_CODE,
    LIBRARY_CODE,
    IMPORT_CODE,  /* importlib's */
    NAMELESS_CODE, /* as from exec(): the user's own only where a program begins with it */
    HIDDEN_CODE,  /* frames that the interpreter, or cpuscope, makes for itself */
};

struct origin_rule {
    const char *pattern; /* for fnmatch; the first that matches decides, and NULL ends the list */
    uint32_t origin;
};

enum { POSITION_AT = 56 }; /* in _PyInterpreterFrame: prev_instr, and from 3.13 instr_ptr */

/* The first numbers stand for no Python code. */
enum { OUTSIDE_PYTHON, IMPORTS, COLLECTOR, FIRST_PYTHON_NUMBER };

struct python_function {
    uint32_t name, file; /* offsets into `text` */
    int32_t first_line;
    uint32_t origin; /* enum python_origin */
};

struct python_line {
    uint32_t function;
    int32_t number;
    uint64_t executions; /* the "line" events that sys.settrace would have */
    bool matters;        /* it has run other than as library code in an import */
};

/* Set in a code unit whose successor begins another line and may run with no dispatch. */
#define MAY_FUSE 0x80000000u

struct python_body {
    uint32_t function, index;
    uint32_t first_line; /* an index into `lines`, as are those below */
    uint32_t unit_count, first_traceable;
    uint8_t origin;
    bool is_generator; /* or a coroutine */
    uint32_t lines[];  /* by code unit; 0 for one that has no line */
};

/* A code object in a process. */
struct python_code {
    uint64_t bytecode; /* its address */
    const struct python_body *body; /* NULL for none */
};

/* What is known of one address space. */
struct python_process {
    unsigned version; /* 0 until code of a CPython has run */
    uint64_t code_type;
    bool has_greenlets;
    struct pair_table granules; /* see python_code_map.c; made with the first code object */
    struct python_thread {
        const struct cs_thread *thread;
        uint64_t freed_up_to; /* in its log, as far as this analysis has come */
    } *threads;
    size_t thread_count, thread_capacity;
};

enum { NOT_CODE_BITS = 10 };

struct python_code_map {
    const struct origin_rule *rules;
    struct python_function *functions;
    size_t function_count, function_capacity;
    struct python_line *lines;
    size_t line_count, line_capacity;
    char *text; /* UTF-8 strings with terminators; a lone surrogate is encoded like any other */
    size_t text_size, text_capacity;
    struct python_body **bodies; /* the first is NULL */
    size_t body_count, body_capacity;
    struct pair_table body_numbers, function_numbers, line_numbers, files;
    struct pair_table processes; /* (the space's id, 0) -> struct python_process * */
    uint64_t not_code[1 << NOT_CODE_BITS]; /* addresses that were searched in vain */
    int32_t first_pid; /* of the first process that ran Python code */
    int read_error; /* errno, if a process's memory was ever closed to us */
};

void cs_python_code_map_init(struct python_code_map *map, const struct origin_rule *rules);
void cs_python_code_map_deinit(struct python_code_map *map);
/* Takes every notice. A thread's process exists from its CS_THREAD_STARTED. */
void cs_python_code_map_notify(struct python_code_map *map, const struct cs_notice *notice);
/* After a slice that has a `freed_bytecode`. */
void cs_python_code_freed(struct python_code_map *map, const struct cs_slice *slice);
struct python_process *cs_python_process(const struct python_code_map *map,
                                         const struct cs_space *space);

/* Among the code objects that have been seen to run. */
struct python_code cs_python_code_known(const struct python_code_map *map,
                                        const struct python_process *process, uint64_t address);
/* Looks in the memory of the thread's process, and among the code objects that it has freed. */
struct python_code cs_python_code_search(struct python_code_map *map,
                                         struct python_process *process,
                                         const struct cs_thread *thread, uint64_t address);

/* Reads the frame at `address` as it is now: where in bytecode it is, and its caller's address. */
bool cs_python_read_frame(const struct python_process *process, const struct cs_thread *thread,
                          uint64_t address, uint64_t *position, uint64_t *caller);

static inline bool python_code_holds(struct python_code code, uint64_t address) {
    return code.body && address - code.bytecode < 2 * (uint64_t)code.body->unit_count;
}
