// A pickle is a program for a stack machine. This machine builds inert values, and knows what three calls would return.
#include "io/checkpoint/pickle.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"

enum { MOST_VALUES = 1 << 18, MOST_ITEMS = 8, LONGEST_STRING = 1000, DEEPEST_STACK = 1 << 16 };
#define LARGEST_COUNT ((int64_t)1 << 40)

enum kind {
    NOTHING,
    MARK,
    NUMBER,
    STRING,
    TUPLE,
    DICT,
    PAIR,
    NEW_DICT,
    NEW_TENSOR,
    NEW_PARAMETER,
    CLASS,
    STORAGE,
    TENSOR
};

// Values refer to each other by index, and value 0 is NOTHING. A dict has its first and last PAIR as items, and a pair
// has its key, its value and the next pair. A storage and a tensor have the items of the tuple that they were made
// from.
struct value {
    enum kind kind;
    int count, items[MOST_ITEMS];
    int64_t number; // or where the text of a STRING or a CLASS starts in `strings`
};

struct machine {
    const unsigned char *at, *end;
    struct text strings;
    struct error failure; // the first; after it, steps work on NOTHING
    int count, room, depth, memos;
    int stack[DEEPEST_STACK], memo[MOST_VALUES];
    struct value values[];
};

static int refuse(struct machine *m, const char *cause) {
    if (m->failure.status == STATUS_OK)
        error_format(&m->failure, STATUS_BAD_INPUT, "%s", cause);
    return 0;
}

static int make(struct machine *m, struct value value) {
    if (m->count == m->room)
        return refuse(m, "its pickle is too large for a state dict");
    m->values[m->count] = value;
    return m->count++;
}

static void push(struct machine *m, int value) {
    if (m->depth < DEEPEST_STACK)
        m->stack[m->depth++] = value;
    else
        (void)refuse(m, "its pickle is too large for a state dict");
}

static int top(struct machine *m) {
    return m->depth ? m->stack[m->depth - 1] : refuse(m, "its pickle is damaged");
}

static int pop(struct machine *m) {
    const int value = top(m);
    m->depth -= m->depth > 0;
    return value;
}

static const struct value *item(const struct machine *m, const struct value *of, int index) {
    return &m->values[index < of->count ? of->items[index] : 0];
}

static const char *text_of(const struct machine *m, const struct value *value) {
    return value->kind == STRING || value->kind == CLASS ? m->strings.data + value->number : "";
}

// Operands

static uint64_t read_unsigned(struct machine *m, uint64_t bytes) {
    uint64_t number = 0;
    if (bytes > 8 || bytes > (size_t)(m->end - m->at))
        return refuse(m, "its pickle is damaged or cut short");
    memcpy(&number, m->at, bytes);
    m->at += bytes;
    return number;
}

// No size or offset is negative, so a negative number only needs to stay negative.
static int read_number(struct machine *m, uint64_t bytes, bool is_signed) {
    const uint64_t number = read_unsigned(m, bytes);
    const bool negative = is_signed && bytes >= 1 && bytes <= 8 && number >> (8 * bytes - 1);
    return make(m, (struct value){NUMBER, .number = negative ? -1 : (int64_t)number});
}

static int read_string(struct machine *m, size_t length) {
    const size_t start = m->strings.length;
    if (length > LONGEST_STRING || length > (size_t)(m->end - m->at))
        return refuse(m, "its pickle is damaged or cut short");
    text_add(&m->strings, m->at, length);
    text_add(&m->strings, "", 1);
    m->at += length;
    if (!m->strings.failed)
        return make(m, (struct value){STRING, .number = (int64_t)start});
    (void)FAIL_NO_MEMORY(&m->failure);
    return 0;
}

static int read_line(struct machine *m) {
    const unsigned char *line_end = memchr(m->at, '\n', m->end - m->at);
    const int line = read_string(m, line_end ? (size_t)(line_end - m->at) : SIZE_MAX);
    (void)read_unsigned(m, 1);
    return line;
}

// Operations

static int look_up(struct machine *m, int module_value, int name_value) {
    const char *module = text_of(m, &m->values[module_value]), *name = text_of(m, &m->values[name_value]);
    const size_t length = strlen(name);
    const bool in_utils = !strcmp(module, "torch._utils");
    const enum kind kind = !strcmp(module, "collections") && !strcmp(name, "OrderedDict") ? NEW_DICT
                           : in_utils && !strcmp(name, "_rebuild_tensor_v2")              ? NEW_TENSOR
                           : in_utils && !strcmp(name, "_rebuild_parameter")              ? NEW_PARAMETER
                           : !strcmp(module, "torch") && length > 7 && !strcmp(name + length - 7, "Storage") ? CLASS
                                                                                                             : NOTHING;
    if (kind == NOTHING && m->failure.status == STATUS_OK)
        error_format(&m->failure, STATUS_BAD_INPUT, "its pickle asks for %.60s.%.60s, which is no part of a state dict",
                     module, name);
    return make(m, (struct value){kind, .number = m->values[name_value].number});
}

// Takes the nearest mark off the stack with all above it, and gives how many those are. They stay readable there.
static int pop_to_mark(struct machine *m, const int **items) {
    const int depth = m->depth;
    while (m->failure.status == STATUS_OK && m->values[pop(m)].kind != MARK)
        continue;
    *items = m->stack + m->depth + 1;
    return m->failure.status == STATUS_OK ? depth - m->depth - 1 : 0;
}

// As pop_to_mark, for a known number of items.
static int pop_items(struct machine *m, int count, const int **items) {
    for (int i = 0; i < count; i++)
        (void)pop(m);
    *items = m->stack + m->depth;
    return m->failure.status == STATUS_OK ? count : 0;
}

static int make_tuple(struct machine *m, const int *items, int count) {
    struct value tuple = {TUPLE, .count = count};
    if (count > MOST_ITEMS)
        return refuse(m, "its pickle has a tuple that is too long for a state dict");
    for (int i = 0; i < count; i++)
        tuple.items[i] = items[i];
    return make(m, tuple);
}

static void set_items(struct machine *m, const int *items, int count) {
    struct value *dict = &m->values[top(m)];
    if (dict->kind != DICT || count % 2)
        (void)refuse(m, "its pickle is damaged");
    for (int i = 0; i < count && m->failure.status == STATUS_OK; i += 2) {
        const int pair = make(m, (struct value){PAIR, 3, .items = {items[i], items[i + 1]}});
        if (dict->items[0])
            m->values[dict->items[1]].items[2] = pair;
        else
            dict->items[0] = pair;
        dict->items[1] = pair;
    }
}

static int retype(struct machine *m, int tuple, enum kind kind) {
    struct value value = m->values[tuple];
    if (value.kind != TUPLE)
        return refuse(m, "its pickle is damaged");
    value.kind = kind;
    return make(m, value);
}

static int call(struct machine *m) {
    const int arguments = pop(m);
    const enum kind callee = m->values[pop(m)].kind;
    const struct value *tuple = &m->values[arguments];
    if (callee == NEW_DICT && tuple->kind == TUPLE && !tuple->count)
        return make(m, (struct value){DICT, .count = 2});
    if (callee == NEW_PARAMETER && item(m, tuple, 0)->kind == TENSOR)
        return tuple->items[0];
    return callee == NEW_TENSOR ? retype(m, arguments, TENSOR) : refuse(m, "its pickle is damaged");
}

static int *memo_at(struct machine *m, uint64_t index) {
    return &m->memo[index < MOST_VALUES ? index : (uint64_t)refuse(m, "its pickle is too large for a state dict")];
}

// Returns false at the end.
static bool step(struct machine *m) {
    const int code = (int)read_unsigned(m, 1), *items;
    int count, value;
    switch (code) {
    case '.': // STOP
        return false;
    case 0x80: // PROTO
    case 0x95: // FRAME
        (void)read_unsigned(m, code == 0x80 ? 1 : 8);
        return true;
    case 'q':  // BINPUT
    case 'r':  // LONG_BINPUT
    case 0x94: // MEMOIZE
        *memo_at(m, code == 0x94 ? (uint64_t)m->memos++ : read_unsigned(m, code == 'q' ? 1 : 4)) = top(m);
        return true;
    case 's': // SETITEM
    case 'u': // SETITEMS
        count = code == 's' ? pop_items(m, 2, &items) : pop_to_mark(m, &items);
        set_items(m, items, count);
        return true;
    case 'b': // BUILD, which gives a state dict its metadata
        (void)pop(m);
        return true;
    case 'h': // BINGET
    case 'j': // LONG_BINGET
        value = *memo_at(m, read_unsigned(m, code == 'h' ? 1 : 4));
        break;
    case '(':  // MARK
    case 'N':  // NONE
    case 0x88: // NEWTRUE
    case 0x89: // NEWFALSE
        value = make(m, (struct value){.kind = code == '(' ? MARK : NOTHING});
        break;
    case '}': // EMPTY_DICT
        value = make(m, (struct value){DICT, .count = 2});
        break;
    case 'K': // BININT1
    case 'M': // BININT2
        value = read_number(m, code == 'K' ? 1 : 2, false);
        break;
    case 'J':  // BININT
    case 0x8a: // LONG1
        value = read_number(m, code == 'J' ? 4 : read_unsigned(m, 1), true);
        break;
    case 'X':  // BINUNICODE
    case 0x8c: // SHORT_BINUNICODE
        value = read_string(m, read_unsigned(m, code == 'X' ? 4 : 1));
        break;
    case 'c': // GLOBAL
        value = read_line(m);
        value = look_up(m, value, read_line(m));
        break;
    case 0x93: // STACK_GLOBAL
        value = pop(m);
        value = look_up(m, pop(m), value);
        break;
    case ')':  // EMPTY_TUPLE
    case 0x85: // TUPLE1
    case 0x86: // TUPLE2
    case 0x87: // TUPLE3
    case 't':  // TUPLE
        count = code == 't' ? pop_to_mark(m, &items) : pop_items(m, code == ')' ? 0 : code - 0x84, &items);
        value = make_tuple(m, items, count);
        break;
    case 'Q': // BINPERSID
        value = retype(m, pop(m), STORAGE);
        break;
    case 'R': // REDUCE
        value = call(m);
        break;
    default:
        value = refuse(m, phrase_format("its pickle has opcode 0x%02x, which is no part of a state dict", code).text);
    }
    push(m, value);
    return true;
}

// The result

static bool is_count(const struct value *value) {
    return value->kind == NUMBER && value->number >= 0 && value->number <= LARGEST_COUNT;
}

// A tensor is (storage, offset, sizes, strides, ...), and a storage is ("storage", class, key, ...).
static bool describe(const struct machine *m, const struct value *tensor, struct pickled_tensor *to) {
    const struct value *storage = item(m, tensor, 0), *sizes = item(m, tensor, 2), *strides = item(m, tensor, 3);
    if (storage->kind != STORAGE || item(m, storage, 1)->kind != CLASS || !is_count(item(m, tensor, 1)) ||
        sizes->kind != TUPLE || strides->kind != TUPLE)
        return false;
    to->storage_class = text_of(m, item(m, storage, 1));
    to->storage_key = text_of(m, item(m, storage, 2));
    to->offset = item(m, tensor, 1)->number;
    to->rank = sizes->count;
    to->count = 1;
    for (int i = sizes->count - 1; i >= 0; i--) {
        const int64_t size = item(m, sizes, i)->number;
        if (!is_count(item(m, sizes, i)) || !is_count(item(m, strides, i)) ||
            (size && to->count > LARGEST_COUNT / size))
            return false;
        to->strided |= size > 1 && item(m, strides, i)->number != to->count;
        to->count *= size;
        if (i < 2)
            to->shape[i] = size;
    }
    return true;
}

static enum status run(struct machine *m, pickle_visitor *visit, void *context, struct error *error) {
    while (m->failure.status == STATUS_OK && step(m))
        continue;
    const struct value *dict = &m->values[top(m)];
    if (dict->kind != DICT)
        (void)refuse(m, "it does not hold a state dict");
    if (m->failure.status != STATUS_OK) {
        *error = m->failure;
        return error->status;
    }
    for (const struct value *pair = item(m, dict, 0); pair->kind == PAIR; pair = item(m, pair, 2)) {
        struct pickled_tensor tensor = {.name = text_of(m, item(m, pair, 0))};
        if (item(m, pair, 1)->kind != TENSOR)
            continue;
        if (!describe(m, item(m, pair, 1), &tensor))
            return FAIL(error, STATUS_BAD_INPUT, "its pickle describes %.200s wrongly", tensor.name);
        TRY(visit(context, &tensor, error));
    }
    return STATUS_OK;
}

enum status pickle_list_tensors(const char *bytes, size_t size, pickle_visitor *visit, void *context,
                                struct error *error) {
    const int room = size < MOST_VALUES / 2 ? 2 * (int)size + 1 : MOST_VALUES; // no byte makes more than two
    struct machine *m = calloc(1, sizeof *m + room * sizeof *m->values);
    if (!m)
        return FAIL_NO_MEMORY(error);
    m->room = room;
    m->at = (const unsigned char *)bytes;
    m->end = m->at + size;
    m->count = 1;
    const enum status status = run(m, visit, context, error);
    text_free(&m->strings);
    free(m);
    return status;
}
