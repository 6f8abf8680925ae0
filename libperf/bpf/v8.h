// SPDX-License-Identifier: MIT OR GPL-2.0
// V8's frames, by their frame pointers. Names are copied at once, since the collector moves and
// frees functions.
//
// Native code may use the frame pointer for data. The stack is then searched for the chain, and
// what is found may be left over from earlier calls. The recorder has unwind rules to tell.

// A frame is no further than this from the one before.
#define FRAME_REACH (1 << 20)
#define SEARCH_WORDS 64
#define MOST_SEARCHES 64
#define MOST_ARGUMENTS (1 << 16)
// The marks of the frames by which C++ calls and constructs, which keep the frame pointer of the
// last call to C++ so far below their own.
#define ENTRY_MARK 2
#define CONSTRUCT_MARK 4
#define LAST_EXIT 64

// These are the same in all versions that are supported. Pointers to objects are odd.
#define FIELD(object, offset) ((object)-1 + (offset))
#define SMALL_INTEGER(word) ((s64)(word) >> 32)
enum { MAP_TYPE = 12, SCRIPT_NAME = 16, SCRIPT_ID = 64 };
enum { STRING_LENGTH = 12, STRING_FIRST = 16, STRING_SECOND = 24 };
enum {
    SEQUENTIAL,
    JOINED,
    EXTERNAL,
    SLICED,
    THIN = 5,
    FORM = 7,
    ONE_BYTE = 8,
    UNCACHED = 16,
    NO_STRING = 128
};
enum { SCOPE_FLAGS = 8, SCOPE_LOCALS = 24, MOST_LISTED_LOCALS = 75 };
enum { HAS_NAME = 3 << 12, IS_FUNCTION_SCOPE = 1 << 14 };

// libruntime/src/v8/layout.rs has the same, and describes each field.
struct v8_layout {
    u32 first_function_type, last_function_type, first_context_type, last_context_type;
    u32 shared_type, scope_type, script_type;
    u32 function_shared, shared_scope, shared_script, debug_script;
    u32 scope_start, scope_locals;
};

struct v8_walk {
    struct v8_layout layout;
    u64 frame;
    // No further frame begins below this.
    u64 lowest;
    u32 searches;
    // Whether the chain has met JavaScript since the last call from C++.
    u32 is_in_javascript;
    // What `inspect` found.
    u64 object;
    u64 type;
    u64 words[SEARCH_WORDS];
};

// What a frame pointer points into.
struct v8_frame {
    u64 arguments, function, context, link, return_address;
};

INLINE struct v8_walk *v8_walk(void);

#define BEGIN_V8                              \
    struct v8_walk *walk = v8_walk();         \
    struct record *record = current_record(); \
    if (!walk || !record)                     \
    return TORN

// Finds an object's type. One that the collector has just moved holds its new address instead.
GLOBAL int inspect(u64 object) {
    BEGIN_V8;
    if (!(object & 1))
        return TORN;
    u64 map = USER(record, u64, FIELD(object, 0));
    if (!(map & 1)) {
        object = map + 1;
        map = USER(record, u64, FIELD(object, 0));
    }
    walk->object = object;
    walk->type = USER(record, u16, FIELD(map, MAP_TYPE));
    return map & 1 ? GO_ON : TORN;
}

INLINE int inspect_field(struct record *record, u64 object, u64 offset) {
    return inspect(USER(record, u64, FIELD(object, offset)));
}

// Adds the string that was last inspected. Anything else, and one that is in pieces, is empty.
INLINE int add_v8_string(struct v8_walk *walk, struct record *record, struct text *text) {
    text->width = 1;
    if (walk->type >= NO_STRING)
        return GO_ON;
    u64 length = USER(record, u32, FIELD(walk->object, STRING_LENGTH)), skipped = 0;
    for (int step = 0; step < 4 && walk->type < NO_STRING; step++) {
        u64 string = walk->object, form = walk->type & FORM, width = walk->type & ONE_BYTE ? 1 : 2;
        if (form == SEQUENTIAL || (form == EXTERNAL && !(walk->type & UNCACHED))) {
            if (skipped + length > USER(record, u32, FIELD(string, STRING_LENGTH)))
                break;
            u64 data = FIELD(string, STRING_FIRST);
            if (form == EXTERNAL)
                data = USER(record, u64, FIELD(string, STRING_SECOND));
            return add_text(record, text, data + skipped * width, length, width);
        }
        if (form == EXTERNAL)
            break;
        if (form == SLICED)
            skipped += SMALL_INTEGER(USER(record, u64, FIELD(string, STRING_SECOND)));
        TRY(inspect_field(record, string, STRING_FIRST));
    }
    return GO_ON;
}

// Inspects the function's own name, or else the one that V8 inferred, and gives where it begins.
INLINE int find_v8_name(struct v8_walk *walk, struct record *record, u64 scope, u32 *start) {
    struct v8_layout *layout = &walk->layout;
    // Up to Node 23 they are a tagged integer, whose low half is 0.
    u64 word = USER(record, u64, FIELD(scope, SCOPE_FLAGS));
    u32 flags = (u32)word ?: word >> 32;
    walk->type = NO_STRING;
    if (!(flags & IS_FUNCTION_SCOPE))
        return GO_ON;
    u64 locals = SMALL_INTEGER(USER(record, u64, FIELD(scope, SCOPE_LOCALS)));
    u64 own = layout->scope_locals + 8 * (locals + (locals < MOST_LISTED_LOCALS ? locals : 1));
    u64 inferred = flags & HAS_NAME ? own + 16 : own;
    *start = SMALL_INTEGER(USER(record, u64, FIELD(scope, layout->scope_start ?: inferred + 8)));
    if (USER(record, u64, FIELD(scope, own)) & 1) {
        TRY(inspect_field(record, scope, own));
        if (walk->type < NO_STRING && USER(record, u32, FIELD(walk->object, STRING_LENGTH)) != 0)
            return GO_ON;
    }
    return inspect_field(record, scope, inferred);
}

// Adds the function, or gives WHOLE if it is none that has a script.
GLOBAL int add_v8_function(u64 function, u64 context) {
    BEGIN_V8;
    struct v8_layout *layout = &walk->layout;
    if (inspect(context) != GO_ON || walk->type < layout->first_context_type ||
        walk->type > layout->last_context_type)
        return WHOLE;
    TRY(inspect(function));
    if (walk->type < layout->first_function_type || walk->type > layout->last_function_type)
        return WHOLE;
    TRY(inspect_field(record, walk->object, layout->function_shared));
    if (walk->type != layout->shared_type)
        return TORN;
    u64 shared = walk->object;
    if (inspect_field(record, shared, layout->shared_scope) != GO_ON ||
        walk->type != layout->scope_type)
        return WHOLE;
    u64 scope = walk->object;
    TRY(inspect_field(record, shared, layout->shared_script));
    if (walk->type != layout->script_type && layout->debug_script)
        TRY(inspect_field(record, walk->object, layout->debug_script));
    if (walk->type != layout->script_type)
        return WHOLE;
    u64 script = walk->object;

    struct frame *frame = begin_frame(record);
    if (!frame)
        return TOO_DEEP;
    frame->stack_address = walk->frame;
    frame->script = script;
    frame->script_id = SMALL_INTEGER(USER(record, u64, FIELD(script, SCRIPT_ID)));
    TRY(find_v8_name(walk, record, scope, &frame->start));
    TRY(add_v8_string(walk, record, &frame->name));
    if (script == record->last_file) {
        frame->file.flags = TEXT_AS_BEFORE;
        return GO_ON;
    }
    TRY(inspect_field(record, script, SCRIPT_NAME));
    TRY(add_v8_string(walk, record, &frame->file));
    record->last_file = script;
    return GO_ON;
}

INLINE int may_link(u64 frame, u64 link) {
    return link % 8 == 0 && link - frame - 16 < FRAME_REACH;
}

// Looks through some more of the stack for what seems to be a link and a return address.
GLOBAL int search_v8_chain(void) {
    BEGIN_V8;
    u64 start = walk->lowest;
    if (walk->searches++ >= MOST_SEARCHES ||
        read_user(walk->words, sizeof(walk->words), start) != 0)
        return WHOLE;
    for (u32 index = 0; index < SEARCH_WORDS - 1; index++) {
        u64 frame = start + 8 * index, return_address = walk->words[index + 1];
        if (may_link(frame, walk->words[index]) && return_address > FRAME_REACH &&
            return_address - frame > FRAME_REACH) {
            walk->frame = frame;
            return GO_ON;
        }
    }
    walk->lowest = start + 8 * (SEARCH_WORDS - 1);
    return GO_ON;
}

// A frame that looks like a function's and is none gets a mark, and one that cannot be read
// nothing.
GLOBAL int take_v8_frame(void) {
    BEGIN_V8;
    struct v8_frame frame;
    u64 pointer = walk->frame, first = pointer - __builtin_offsetof(struct v8_frame, link);
    if (pointer % 8 != 0 || pointer - walk->lowest >= FRAME_REACH ||
        read_user(&frame, sizeof(frame), first) != 0) {
        walk->is_in_javascript = 0;
        walk->frame = 0;
        return search_v8_chain();
    }
    if (first >= walk->lowest && frame.context & frame.function & 1 &&
        frame.arguments < MOST_ARGUMENTS) {
        u64 length = record->length;
        int status = add_v8_function(frame.function, frame.context);
        if (status == GO_ON)
            walk->is_in_javascript = 1;
        else
            record->length = length;
        if (status == WHOLE || status == TOO_DEEP)
            TRY(status == WHOLE ? add_stack_mark(record, pointer) : TOO_DEEP);
    } else if (walk->is_in_javascript &&
               (frame.context == ENTRY_MARK || frame.context == CONSTRUCT_MARK)) {
        walk->is_in_javascript = 0;
        frame.link = USER(record, u64, pointer - LAST_EXIT);
        struct frame *mark = begin_frame(record);
        if (!mark)
            return TOO_DEEP;
        mark->stack_address = pointer;
        mark->script = frame.link ?: ~0ULL;
        if (frame.link == 0)
            return WHOLE;
    }
    walk->frame = frame.link;
    // Only a frame that leads on is sure to be one.
    walk->lowest = may_link(pointer, frame.link) ? pointer + 16 : walk->lowest + 8;
    return GO_ON;
}

GLOBAL int walk_v8(u32 depth) {
    BEGIN_V8;
    if (!user_pointers(&walk->lowest, &walk->frame))
        return OLD_KERNEL;
    walk->searches = walk->is_in_javascript = 0;
    for (u32 step = 0; step <= depth + 2 * MOST_SEARCHES && step < MOST_FRAMES; step++)
        TRY(take_v8_frame());
    return TOO_DEEP;
}
