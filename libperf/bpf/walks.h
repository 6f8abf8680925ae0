// SPDX-License-Identifier: MIT OR GPL-2.0
// Copying a thread's frames by its process's instructions. Whoever includes this says where the
// scratch memory is, and how the thread is read.

#include "record.h"
#include "python.h"
#include "v8.h"

enum runtime { PYTHON = 1, V8 };

struct instructions {
    u32 serial;
    u16 runtime;
    // So many frames are wanted.
    u16 depth;
    union {
        struct python_layout python;
        struct v8_layout v8;
        u8 bytes[248];
    } layout;
};

// Too large for a BPF program's stack.
struct scratch {
    union {
        struct python_walk python;
        struct v8_walk v8;
    } walk;
    struct record record;
};

INLINE struct scratch *current_scratch(void);

INLINE struct python_walk *python_walk(void) {
    return (void *)current_scratch();
}

INLINE struct v8_walk *v8_walk(void) {
    return (void *)current_scratch();
}

INLINE struct record *current_record(void) {
    struct scratch *all = current_scratch();
    return all ? &all->record : 0;
}

// Fills the record, and gives its length from the header on.
INLINE u64 copy_frames(struct scratch *all, const struct instructions *instructions) {
    struct record *record = &all->record;
    record->length = record->last_file = 0;
    record->header = (struct header){.serial = instructions->serial, .status = TORN};
    if (instructions->runtime == PYTHON) {
        all->walk.python.layout = instructions->layout.python;
        record->header.status = walk_python(instructions->depth);
    } else if (instructions->runtime == V8) {
        all->walk.v8.layout = instructions->layout.v8;
        record->header.status = walk_v8(instructions->depth);
    }
    u64 length = record->length;
    return length > RECORD_BYTES ? 0 : sizeof(struct header) + length;
}
