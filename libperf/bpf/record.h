// SPDX-License-Identifier: MIT OR GPL-2.0
// The record that goes before a sample. libruntime/src/capture.rs reads it.

// With the walks' own state, it fills the most that the kernel gives a CPU.
#define RECORD_BYTES (29 << 10)
#define LONGEST_TEXT 1024
#define SHORT_TEXT 64
#define MOST_FRAMES 1024
#define SMALLEST_PAGE 4096
#define PREFACE_WORDS 7

// How a walk ended, or that it has not.
enum status { WHOLE, TOO_DEEP, TORN, UNREADABLE, TOO_MANY_THREADS, OLD_KERNEL, UNLINKED, GO_ON };

struct header {
    // Those of the instructions that were followed.
    u32 serial;
    u32 status;
    // The address that could not be read.
    u64 unreadable;
};

// The last is a name's, and says that its frame is as the one which begins at `start`.
enum { TEXT_IS_CUT = 1, TEXT_AS_BEFORE = 2, FRAME_IS_REPEATED = 4 };

struct text {
    u16 bytes;
    // Of a character: Latin-1, UTF-16 or UTF-32.
    u8 width;
    u8 flags;
};

// The characters of its name and its file follow, padded to 8 bytes. One whose name has neither
// width nor flags is no function, and only marks a place on the stack.
struct frame {
    // Of the runtime's own frame, which Python keeps off the stack.
    u64 stack_address;
    // For JavaScript: what the line is worked out from later. In the mark of a call from C++, the
    // address up to which the stack is C++'s.
    u64 script;
    union {
        u32 script_id;
        // Python's.
        u32 line;
    };
    // Where the function begins: Python's line, or JavaScript's offset in the script.
    u32 start;
    struct text name;
    struct text file;
};

struct record {
    u64 length;
    // The file of the last frame, which the next one often shares.
    u64 last_file;
    // For what a program sends ahead of the frames.
    u64 preface[PREFACE_WORDS];
    struct header header;
    u8 frames[RECORD_BYTES];
};

INLINE struct record *current_record(void);

#define LARGEST_FRAME (sizeof(struct frame) + 2 * LONGEST_TEXT + 16)

// Reads a value of the process, or leaves the function that says so.
#define USER(record, type, address)                        \
    ({                                                     \
        type value;                                        \
        u64 from = (address);                              \
        if (read_user(&value, sizeof(value), from) != 0) { \
            (record)->header.unreadable = from;            \
            return UNREADABLE;                             \
        }                                                  \
        value;                                             \
    })

// A read costs far more than its bytes do, so a structure is copied whole.
struct copy {
    u8 bytes[256 + 8];
    u64 length;
};

#define COPIED(copy, type, offset) (*(type *)((copy).bytes + ((offset)&255)))

INLINE int copy_user(struct record *record, struct copy *copy, u64 from, u32 size) {
    copy->length = size & 255;
    if (read_user(copy->bytes, size & 255, from) == 0)
        return GO_ON;
    record->header.unreadable = from;
    return UNREADABLE;
}

// Copies an object's `header`, and with it as much as is `wanted` if that lies on the same page.
INLINE int copy_ahead(struct record *record, struct copy *copy, u64 from, u32 header, u32 wanted) {
    return copy_user(record, copy, from,
                     from % SMALLEST_PAGE + wanted <= SMALLEST_PAGE ? wanted : header);
}

INLINE void copy_words(void *to, const void *from, u32 bytes) {
#pragma unroll
    for (u32 word = 0; word < bytes / 8; word++)
        ((u64 *)to)[word] = ((const u64 *)from)[word];
}

// Leaves the function unless a step went well.
#define TRY(step)             \
    ({                        \
        int outcome = (step); \
        if (outcome != GO_ON) \
            return outcome;   \
    })

// Adds an empty frame, if the largest would fit.
INLINE struct frame *begin_frame(struct record *record) {
    u64 at = (record->length + 7) & ~7ULL;
    OPAQUE(at);
    if (at > RECORD_BYTES - LARGEST_FRAME)
        return 0;
    struct frame *frame = (void *)record->frames + at;
    *frame = (struct frame){};
    record->length = at + sizeof(*frame);
    return frame;
}

INLINE int add_text(struct record *record, struct text *text, u64 from, u64 characters, u8 width) {
    u64 bytes = characters * width, at = record->length;
    if (characters > LONGEST_TEXT || bytes > LONGEST_TEXT) {
        bytes = LONGEST_TEXT;
        text->flags = TEXT_IS_CUT;
    }
    OPAQUE(bytes);
    OPAQUE(at);
    if (bytes > LONGEST_TEXT || at > RECORD_BYTES - LONGEST_TEXT)
        return TOO_DEEP;
    if (read_user(record->frames + at, bytes, from) != 0) {
        record->header.unreadable = from;
        return UNREADABLE;
    }
    text->bytes = bytes;
    text->width = width;
    record->length = at + bytes;
    return GO_ON;
}

// Takes ASCII of at most SHORT_TEXT bytes that has been copied already.
INLINE int add_short_text(struct record *record, struct text *text, const u8 *from, u64 bytes) {
    u64 at = record->length;
    OPAQUE(at);
    if (at > RECORD_BYTES - SHORT_TEXT)
        return TOO_DEEP;
    copy_words(record->frames + at, from, SHORT_TEXT);
    text->bytes = bytes;
    text->width = 1;
    record->length = at + bytes;
    return GO_ON;
}

INLINE int add_stack_mark(struct record *record, u64 stack_address) {
    struct frame *mark = begin_frame(record);
    if (!mark)
        return TOO_DEEP;
    mark->stack_address = stack_address;
    return GO_ON;
}

// Recursion would otherwise cost most.
INLINE int repeat_frame(struct record *record, u32 earlier) {
    struct frame *frame = begin_frame(record);
    if (!frame)
        return TOO_DEEP;
    frame->name.flags = FRAME_IS_REPEATED;
    frame->start = earlier;
    return GO_ON;
}
