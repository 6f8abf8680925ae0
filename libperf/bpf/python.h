// SPDX-License-Identifier: MIT OR GPL-2.0
// CPython's chain of frames. Names and lines are worked out at once, since a code object may be
// freed, and another made in its place, a moment later.

#define MOST_THREADS 2048
#define MOST_NESTED_INTERPRETERS 4
// A thread's `pthread_t` is its thread pointer, or on aarch64 lies just below that.
#define THREAD_HEADER 4096
#define LINE_CHUNK 128
// For all frames of a sample together, which bounds its time. Further frames get no line.
#define MOST_LINE_CHUNKS 1024
// From this owner on, a frame only marks an entry from C.
#define OWNED_BY_C 3
#define SEEN_FRAMES 32
#define LONGEST_STRING (1 << 24)

// libruntime/src/python/layout.rs has the same, and describes each field.
struct python_layout {
    u64 runtime;
    u32 minor, frame_bytes, code_bytes;
    u32 first_interpreter, next_interpreter, first_thread, next_thread, thread_id;
    u32 thread_frame, thread_c_frame, c_frame_frame, c_frame_previous;
    u32 frame_previous, frame_code, frame_instruction, frame_state, frame_generator, frame_copy;
    u32 code_name, code_file, code_first_line, code_lines, code_instructions, code_copies;
    u32 object_type, object_length, type_name, bytes_data;
    u32 string_state, string_kind_shift, ascii_data, other_data;
};

// The decoding of one table of lines, which stops at the entry that covers `target`.
struct line_search {
    u64 table;
    s64 remaining;
    s64 target;
    s64 covered;
    s32 line;
    u32 has_line;
    u32 number;
    u32 shift;
    u32 is_in_number;
    // Whether the next chunk has been copied already.
    u32 has_chunk;
    u8 chunk[LINE_CHUNK];
};

// One that this sample's record already has, at `place`.
struct seen_frame {
    u64 code;
    u64 instruction;
    u64 place;
};

struct python_walk {
    struct python_layout layout;
    u64 thread_pointer;
    u64 interpreter;
    u64 thread;
    u64 frame;
    u64 c_frame;
    // The C frame around that one, and its innermost frame.
    u64 outer_c_frame;
    u64 outer_frame;
    u64 code_type;
    u64 code;
    u64 instruction;
    struct seen_frame seen[SEEN_FRAMES];
    struct copy frame_fields, code_fields, text_fields;
    // Whether the last frame was one that C had entered.
    u32 is_at_entry;
    u32 line_chunks;
    struct line_search lines;
};

// Each thread's state, as it was last found.
MAP(python_threads, MAP_LRU_HASH, u64, u64, 1024);

INLINE struct python_walk *python_walk(void);

#define BEGIN_PYTHON                          \
    struct python_walk *walk = python_walk(); \
    struct record *record = current_record(); \
    if (!walk || !record)                     \
        return TORN;                          \
    struct python_layout *layout = &walk->layout

// Before 3.10: pairs of steps in bytecode and in lines, each taken before the code it leads to.
INLINE int take_old_pair(volatile struct line_search *search, u8 bytes, s8 lines) {
    search->covered += bytes;
    if (search->covered > search->target)
        return 1;
    search->line += lines;
    return 0;
}

// 3.10: pairs of a length of bytecode and the step to its line.
INLINE int take_pair(volatile struct line_search *search, u8 bytes, s8 lines) {
    search->has_line = lines != -128;
    search->line += lines != -128 ? lines : 0;
    search->covered += bytes;
    return search->covered > search->target;
}

// From 3.11: entries that begin with the only byte whose top bit is set. Their forms are in
// CPython's notes on code objects.
INLINE int take_location_byte(volatile struct line_search *search, u8 byte) {
    if (byte & 0x80) {
        if (search->covered > search->target)
            return 1;
        u8 form = (byte >> 3) & 15;
        search->covered += 2 * ((byte & 7) + 1);
        search->has_line = form != 15;
        search->is_in_number = form == 13 || form == 14;
        search->number = search->shift = 0;
        if (form == 11 || form == 12)
            search->line += form - 10;
    } else if (search->is_in_number) {
        u32 number = search->number | (byte & 63) << (search->shift & 31);
        search->number = number;
        search->shift += 6;
        if (!(byte & 64)) {
            search->line += number & 1 ? -(number >> 1) : number >> 1;
            search->is_in_number = 0;
        }
    }
    return 0;
}

GLOBAL int search_line_chunk(void) {
    BEGIN_PYTHON;
    volatile struct line_search *search = &walk->lines;
    u64 length = search->remaining < LINE_CHUNK ? search->remaining : LINE_CHUNK;
    OPAQUE(length);
    if (walk->line_chunks++ >= MOST_LINE_CHUNKS)
        return TOO_DEEP;
    if (length > LINE_CHUNK ||
        (!search->has_chunk && read_user((void *)search->chunk, length, search->table) != 0))
        return UNREADABLE;
    search->has_chunk = 0;
    search->table += length;
    for (u32 at = 0; at < LINE_CHUNK; at += 2) {
        u8 first = search->chunk[at], second = search->chunk[at + 1];
        s64 remaining = search->remaining;
        search->remaining = remaining - 2;
        if (remaining <= 0)
            return WHOLE;
        if (layout->minor >= 11) {
            if (take_location_byte(search, first) || remaining == 1 ||
                take_location_byte(search, second))
                return WHOLE;
        } else if (layout->minor == 10 ? take_pair(search, first, second)
                                       : take_old_pair(search, first, second)) {
            return WHOLE;
        }
    }
    return search->remaining > 0 ? GO_ON : WHOLE;
}

// Sets `target` to the frame's offset in its bytecode, which is negative until it has begun.
INLINE int find_instruction(struct python_walk *walk, struct record *record) {
    struct python_layout *layout = &walk->layout;
    if (layout->minor < 11) {
        walk->lines.target = (s64)(s32)walk->instruction * (layout->minor == 10 ? 2 : 1);
        return GO_ON;
    }
    u64 instructions = walk->code + layout->code_instructions;
    // Free threads each run a copy of their own.
    u64 copy = layout->frame_copy ? COPIED(walk->frame_fields, u32, layout->frame_copy) : 0;
    if (copy != 0) {
        u64 copies = COPIED(walk->code_fields, u64, layout->code_copies);
        instructions = USER(record, u64, copies + 8 + 8 * copy);
    }
    walk->lines.target = walk->instruction - instructions;
    return GO_ON;
}

// Leaves the line in `walk->lines`, and gives WHOLE if there is one.
GLOBAL int find_line(void) {
    BEGIN_PYTHON;
    struct line_search *search = &walk->lines;
    TRY(find_instruction(walk, record));
    u64 table = COPIED(walk->code_fields, u64, layout->code_lines);
    search->line = COPIED(walk->code_fields, s32, layout->code_first_line);
    u32 header = layout->bytes_data & 127;
    TRY(copy_ahead(record, &walk->text_fields, table, header, header + LINE_CHUNK));
    copy_words(search->chunk, walk->text_fields.bytes + header, LINE_CHUNK);
    search->has_chunk = walk->text_fields.length > header;
    search->remaining = COPIED(walk->text_fields, s64, layout->object_length);
    search->table = table + layout->bytes_data;
    search->covered = search->is_in_number = 0;
    search->has_line = 1;
    if (search->target < 0 || search->remaining <= 0)
        return WHOLE;
    int status = GO_ON;
    for (u32 chunk = 0; chunk < MOST_LINE_CHUNKS && status == GO_ON; chunk++)
        status = search_line_chunk();
    int is_covered = layout->minor < 10 || search->covered > search->target;
    return status == WHOLE && is_covered && search->has_line ? WHOLE : TORN;
}

INLINE int add_string(struct python_walk *walk, struct record *record, struct text *text,
                      u64 string) {
    struct python_layout *layout = &walk->layout;
    u32 header = layout->ascii_data & 127;
    TRY(copy_ahead(record, &walk->text_fields, string, header, header + SHORT_TEXT));
    u32 state = COPIED(walk->text_fields, u32, layout->string_state) >> layout->string_kind_shift;
    u64 length = COPIED(walk->text_fields, u64, layout->object_length);
    u32 width = state & 7, is_compact = state & 8, is_ascii = state & 16;
    if ((width != 1 && width != 2 && width != 4) || length > LONGEST_STRING)
        return TORN;
    if (is_ascii && is_compact && header + length <= walk->text_fields.length)
        return add_short_text(record, text, walk->text_fields.bytes + header, length);
    u64 data = string + (is_ascii && is_compact ? layout->ascii_data : layout->other_data);
    // An instance of a subclass keeps its characters apart.
    return add_text(record, text, is_compact ? data : USER(record, u64, data), length, width);
}

// The type is known by its name, since a program that embeds Python may have moved it.
INLINE int check_code(struct python_walk *walk, struct record *record) {
    u64 type = COPIED(walk->code_fields, u64, walk->layout.object_type);
    if (type != walk->code_type || type == 0) {
        u64 name = USER(record, u64, type + walk->layout.type_name);
        u32 expected = 'c' | 'o' << 8 | 'd' << 16 | 'e' << 24;
        if (USER(record, u32, name) != expected || USER(record, u8, name + 4) != 0)
            return TORN;
        walk->code_type = type;
    }
    return GO_ON;
}

GLOBAL int add_python_function(void) {
    BEGIN_PYTHON;
    // From 3.14 the low bits say how it is referenced.
    u64 code = COPIED(walk->frame_fields, u64, layout->frame_code) & ~3ULL;
    u64 instruction = COPIED(walk->frame_fields, u64, layout->frame_instruction);
    if (layout->minor < 11)
        instruction = (u32)instruction;
    u64 slot = (code ^ instruction << 3) * 0x9E3779B97F4A7C15ULL >> 32;
    OPAQUE(slot);
    struct seen_frame *seen = &walk->seen[slot % SEEN_FRAMES];
    if (code != 0 && code == seen->code && instruction == seen->instruction)
        return repeat_frame(record, seen->place);
    TRY(copy_user(record, &walk->code_fields, code, layout->code_bytes));
    TRY(check_code(walk, record));
    u64 name = COPIED(walk->code_fields, u64, layout->code_name);
    u64 file = COPIED(walk->code_fields, u64, layout->code_file);
    // The stand-in that checks the result of `__init__`, which Python never shows.
    if (name == file && COPIED(walk->code_fields, s32, layout->code_first_line) == 0)
        return GO_ON;
    struct frame *frame = begin_frame(record);
    if (!frame)
        return TOO_DEEP;
    frame->stack_address = walk->frame;
    *seen = (struct seen_frame){code, instruction, record->length - sizeof(*frame)};
    walk->code = code;
    walk->instruction = instruction;
    s32 first_line = COPIED(walk->code_fields, s32, layout->code_first_line);
    frame->start = first_line > 0 ? first_line : 0;
    if (find_line() == WHOLE && walk->lines.line > 0)
        frame->line = walk->lines.line;
    TRY(add_string(walk, record, &frame->name, name));
    if (file == record->last_file) {
        frame->file.flags = TEXT_AS_BEFORE;
        return GO_ON;
    }
    record->last_file = file;
    return add_string(walk, record, &frame->file, file);
}

// Whether the current frame is the first that its evaluator ran. An exception that is thrown into a
// chain of generators links them in with no evaluator of their own.
INLINE int is_entry(struct python_walk *walk, u64 outer_frame) {
    struct python_layout *layout = &walk->layout;
    if (layout->minor >= 12)
        return COPIED(walk->frame_fields, u8, layout->frame_state) >= OWNED_BY_C;
    if (layout->minor == 11)
        return COPIED(walk->frame_fields, u64, layout->frame_previous) == outer_frame;
    if (layout->minor == 10)
        return COPIED(walk->frame_fields, s32, layout->frame_state) < 0 ||
               COPIED(walk->frame_fields, u64, layout->frame_generator) == 0;
    return COPIED(walk->frame_fields, u8, layout->frame_state) != 0;
}

// Adds the current frame, marks where C entered it if it did, and moves to its caller.
GLOBAL int take_python_frame(void) {
    BEGIN_PYTHON;
    u64 frame = walk->frame;
    int has_c_frames = layout->minor == 11 || layout->minor == 12;
    if (walk->is_at_entry && layout->thread_c_frame) {
        walk->outer_c_frame = USER(record, u64, walk->c_frame + layout->c_frame_previous);
        if (has_c_frames)
            walk->outer_frame = USER(record, u64, walk->outer_c_frame + layout->c_frame_frame);
    }
    TRY(copy_user(record, &walk->frame_fields, frame, layout->frame_bytes));
    walk->is_at_entry = is_entry(walk, walk->outer_frame);
    if (layout->minor < 12 || !walk->is_at_entry)
        TRY(add_python_function());
    walk->frame = COPIED(walk->frame_fields, u64, layout->frame_previous);
    if (!walk->is_at_entry) {
        // 3.9 does not link such a generator to its caller.
        return walk->frame != 0 ? GO_ON : layout->minor == 9 ? UNLINKED : TORN;
    }
    // While a frame is linked in, the two chains disagree.
    if (has_c_frames &&
        (walk->frame != walk->outer_frame || !COPIED(walk->frame_fields, u8, layout->frame_state)))
        return TORN;
    TRY(add_stack_mark(record, layout->minor >= 12 ? frame : walk->c_frame));
    walk->c_frame = walk->outer_c_frame;
    return walk->frame != 0 ? GO_ON : WHOLE;
}

// Sets `frame` if `thread` is the state of the sampled thread, and is running Python.
INLINE int try_thread(struct python_walk *walk, struct record *record, u64 thread) {
    struct python_layout *layout = &walk->layout;
    if (walk->thread_pointer - USER(record, u64, thread + layout->thread_id) >= THREAD_HEADER)
        return GO_ON;
    if (layout->thread_c_frame)
        walk->c_frame = USER(record, u64, thread + layout->thread_c_frame);
    u64 field = layout->thread_frame ? thread + layout->thread_frame
                                     : walk->c_frame + layout->c_frame_frame;
    walk->frame = USER(record, u64, field);
    return GO_ON;
}

// One step through all threads of all interpreters. The newest comes first, and so the innermost.
GLOBAL int seek_thread(void) {
    BEGIN_PYTHON;
    if (walk->thread == 0) {
        if (walk->interpreter == 0)
            return WHOLE;
        walk->thread = USER(record, u64, walk->interpreter + layout->first_thread);
        walk->interpreter = USER(record, u64, walk->interpreter + layout->next_interpreter);
        return GO_ON;
    }
    TRY(try_thread(walk, record, walk->thread));
    if (walk->frame != 0)
        return WHOLE;
    walk->thread = USER(record, u64, walk->thread + layout->next_thread);
    return GO_ON;
}

// Sets `frame` by the thread's state in the next interpreter in which it runs Python.
GLOBAL int find_next_state(void) {
    struct python_walk *walk = python_walk();
    if (!walk)
        return TORN;
    walk->thread = 0;
    int status = GO_ON;
    for (u32 step = 0; step < MOST_THREADS && status == GO_ON; step++)
        status = seek_thread();
    return status == GO_ON ? TOO_MANY_THREADS : status == WHOLE ? GO_ON : status;
}

// Sets `frame`, or leaves it 0 for a thread that runs no Python.
GLOBAL int find_python_thread(void) {
    BEGIN_PYTHON;
    u64 key = current_pid_and_tid();
    walk->thread_pointer = thread_pointer();
    walk->thread = walk->frame = walk->c_frame = walk->outer_c_frame = 0;
    walk->code_type = walk->line_chunks = 0;
    for (u32 slot = 0; slot < SEEN_FRAMES; slot++)
        walk->seen[slot].code = 0;
    walk->interpreter = USER(record, u64, layout->runtime + layout->first_interpreter);
    if (walk->interpreter == 0)
        return GO_ON;
    // With several interpreters, a thread may have a state in each.
    u64 *last = map_lookup(&python_threads, &key);
    if (last && USER(record, u64, walk->interpreter + layout->next_interpreter) == 0) {
        try_thread(walk, record, *last);
        if (walk->frame != 0) {
            walk->interpreter = 0;
            return GO_ON;
        }
    }
    TRY(find_next_state());
    if (walk->frame != 0)
        map_update(&python_threads, &key, &walk->thread, 0);
    return GO_ON;
}

GLOBAL int take_python_chain(u32 depth) {
    struct python_walk *walk = python_walk();
    if (!walk || walk->frame == 0)
        return WHOLE;
    walk->is_at_entry = 1;
    // From 3.12, every other frame may be an entry.
    for (u32 step = 0; step <= 2 * depth + 2 && step < MOST_FRAMES; step++)
        TRY(take_python_frame());
    return TOO_DEEP;
}

GLOBAL int walk_python(u32 depth) {
    struct python_walk *walk = python_walk();
    TRY(find_python_thread());
    int status = take_python_chain(depth);
    // The state that was found last may have been freed since.
    if (status == TORN || status == UNREADABLE) {
        u64 key = current_pid_and_tid();
        map_delete(&python_threads, &key);
    }
    for (u32 inner = 1; walk && status == WHOLE && walk->interpreter != 0; inner++) {
        if (inner == MOST_NESTED_INTERPRETERS)
            return UNLINKED;
        TRY(find_next_state());
        status = take_python_chain(depth);
    }
    return status;
}
