/* Walks the calling thread's frames of Python, and enters their lines in the record. Any context:
   nothing here allocates or takes a lock.

   An MPI call only hashes the addresses of its instructions. Names and lines are read the first
   time that a hash is seen, or when a code object that went into any hash has been freed. */
#include "rank/python/interpreter.h"

#include "base/hash.h"
#include "rank/rank.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { INDEX_SLOTS = 16384, MOST_PROBES = 64, KNOWN_SLOTS = 1024, CODE_MARKS = 16384 };

/* A slot of `entered` or `known` has a number in these bits, and the rest of a hash in the others.
 */
#define NUMBER_BITS UINT64_C(0xfffff)

/* Mapped only in a process that has Python. */
static struct tables {
    _Atomic uint64_t entered[INDEX_SLOTS]; /* the names and the lines that are in the record */
    _Atomic uint64_t known[KNOWN_SLOTS];   /* the lines of instructions that were seen lately */
    atomic_bool code_marks[CODE_MARKS];
} * tables;

static _Atomic uint32_t lines_used, text_used;

/* It changes when a code object is freed that may be marked as seen. Its steps are large, so that
   no change of an instruction makes up for one in a hash. */
static _Atomic uint64_t generation;

/* Not through mmap, which MPI libraries patch. */
bool mg_python_map_tables(void)
{
    long memory = syscall(SYS_mmap, NULL, sizeof *tables, PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS, -1, 0L);

    tables = memory == -1 ? NULL : (struct tables *)memory;
    return tables != NULL;
}

static atomic_bool *mark_of(uint64_t code)
{
    return &tables->code_marks[mg_hash_word(code) % CODE_MARKS];
}

void mg_python_forget_code(const void *code)
{
    atomic_bool *mark = mark_of((uintptr_t)code);

    if (*mark) {
        *mark = false;
        generation += MG_HASH_MULTIPLIER;
    }
}

/* The functions below follow the pointers unchecked. They are sound while a thread is in a call
   that its own Python code has made, and finalization does not free a running thread's frames. */
MG_INLINE uintptr_t word_at(uintptr_t address)
{
    return *(const uintptr_t *)address;
}

/* From 3.11 on, an instruction is a pointer into its code object, and so stands for both. */
MG_INLINE uint64_t hash_frames(uintptr_t frame, bool needs_code)
{
    const struct mg_python_layout *layout = &mg_interpreter.layout;
    uint64_t hash = generation;

#if __GNUC__ >= 8 || defined(__clang__)
#pragma GCC unroll 4
#endif
    for (unsigned i = 0; i < MG_PYTHON_CALL_FRAMES; i++) {
        if (!frame)
            return hash;
        hash = (hash + word_at(frame + layout->frame_instruction)) * MG_HASH_MULTIPLIER;
        if (needs_code)
            hash = ((hash << 32 | hash >> 32) + word_at(frame + layout->frame_code)) *
                   MG_HASH_MULTIPLIER;
        frame = word_at(frame + layout->frame_previous);
    }
    return frame ? ~hash : hash;
}

MG_INLINE uint64_t hash_thread(uintptr_t thread, bool needs_code)
{
    const struct mg_python_layout *layout = &mg_interpreter.layout;
    uintptr_t frame =
        __atomic_load_n((const uintptr_t *)(thread + layout->thread_frame), __ATOMIC_ACQUIRE);

    if (MG_UNLIKELY(mg_interpreter_is_finalizing()))
        return 0; /* the state may have been freed before it was read */
    if (!needs_code && MG_LIKELY(mg_python_has_cframe(layout)))
        frame = word_at(frame + layout->cframe_frame);
    return hash_frames(frame, needs_code);
}

static MG_NOINLINE uint64_t hash_any_thread(void)
{
    uintptr_t thread = mg_interpreter_lasting_thread;

    if (!thread || mg_interpreter_is_finalizing() || !mg_interpreter_is_alone())
        thread = mg_interpreter_own_thread();
    return thread ? hash_thread(thread, mg_interpreter.layout.minor < 11) : 0;
}

/* From 3.11 on, the lasting state is part of _PyRuntime, so it can be read even after its end. */
MG_HOT uint64_t mg_python_fingerprint(void)
{
    uintptr_t thread = mg_interpreter_lasting_thread;

    if (MG_UNLIKELY(!thread || mg_interpreter.layout.minor < 11 || !mg_interpreter_is_alone()))
        return hash_any_thread();
    return hash_thread(thread, false);
}

static bool has_hash(uint64_t slot, uint64_t hash)
{
    return slot && (slot & ~NUMBER_BITS) == (hash & ~NUMBER_BITS);
}

/* The slot that has the hash, or else a free one, or else null. Threads that race for a free slot
   only enter something twice. */
static _Atomic uint64_t *find_slot(uint64_t hash)
{
    for (size_t i = 0; i < MOST_PROBES; i++) {
        _Atomic uint64_t *slot = &tables->entered[(hash + i) % INDEX_SLOTS];
        uint64_t content = *slot;
        if (!content || has_hash(content, hash))
            return slot;
    }
    return NULL;
}

/* Returns the place of `count` more items, or -1 if they would end past `limit`. */
static int64_t take_room(_Atomic uint32_t *used, size_t count, size_t limit)
{
    uint32_t place = *used;

    while (place + count <= limit)
        if (atomic_compare_exchange_weak(used, &place, place + (uint32_t)count))
            return place;
    return -1;
}

/* Copies an item to the end of one of the record's two arrays, unless it is there already. Returns
   its offset, or -1. With `half`, it may use only the first half of the array. */
static int64_t enter(const void *item, size_t bytes, char *array, size_t array_bytes,
                     _Atomic uint32_t *used, bool half)
{
    uint64_t hash = mg_hash_bytes(array_bytes, item, bytes);
    _Atomic uint64_t *slot = find_slot(hash);
    uint64_t content = slot ? *slot : 0;
    if (has_hash(content, hash))
        return (int64_t)(content & NUMBER_BITS);

    int64_t offset = take_room(used, bytes, array_bytes >> half);
    if (offset >= 0)
        memcpy(array + offset, item, bytes);
    if (offset >= 0 && slot)
        *slot = (hash & ~NUMBER_BITS) | (uint64_t)offset;
    return offset;
}

static uint64_t add_line(const struct mg_python_source *source, bool half)
{
    struct mg_record *record = mg_rank_record();
    if (!record)
        return 0;

    struct mg_python_lines *lines = &record->python;
    int64_t file_at = enter(source->file, strlen(source->file) + 1, lines->text, sizeof lines->text,
                            &text_used, half);
    int64_t function_at = enter(source->function, strlen(source->function) + 1, lines->text,
                                sizeof lines->text, &text_used, half);
    struct mg_python_line line = { (uint32_t)file_at, (uint32_t)function_at, source->line };
    int64_t offset = file_at < 0 || function_at < 0
                         ? -1
                         : enter(&line, sizeof line, (char *)lines->entries, sizeof lines->entries,
                                 &lines_used, half);
    return offset < 0 ? 0 : mg_python_frame((uint32_t)((size_t)offset / sizeof line));
}

uint64_t mg_python_add_line(const struct mg_python_source *source)
{
    return add_line(source, false);
}

/* Returns 0 if the frame makes no sense, or its line finds no room. */
static uint64_t name_frame(struct mg_python_memory *memory, const struct mg_python_frame *frame,
                           bool half)
{
    uint64_t hash =
        mg_hash_extend(mg_hash_extend(generation, frame->code), (uint64_t)frame->instruction);
    uint64_t content = tables->known[hash % KNOWN_SLOTS];
    struct mg_python_source source;

    *mark_of(frame->code) = true;
    if (has_hash(content, hash))
        return mg_python_frame((uint32_t)(content & NUMBER_BITS));
    if (mg_python_word(memory, frame->code + MG_PYTHON_OBJECT_TYPE_AT) !=
            mg_interpreter.code_type ||
        !mg_python_read_source(memory, frame, &source))
        return 0;

    uint64_t named = add_line(&source, half);
    if (named)
        tables->known[hash % KNOWN_SLOTS] = (hash & ~NUMBER_BITS) | mg_python_index(named);
    return named;
}

/* Follows at most `links` of the interpreter's frames. */
static size_t walk(uint64_t *frames, size_t most, size_t links, bool half, bool *whole)
{
    struct mg_own_memory own = mg_interpreter_memory();
    uintptr_t thread = mg_interpreter_checked_thread(&own.memory);
    uint64_t next = thread ? mg_python_first_frame(&own.memory, thread) : 0;
    size_t count = 0;

    for (struct mg_python_frame frame; next && links && count < most; links--) {
        if (!mg_python_read_frame(&own.memory, next, &frame) ||
            (frame.code && !(frames[count] = name_frame(&own.memory, &frame, half))))
            break;
        count += frame.code != 0;
        next = frame.previous;
    }
    *whole = !next;
    return count;
}

size_t mg_python_describe(uint64_t *frames, size_t most, bool *whole)
{
    return walk(frames, most, MG_PYTHON_CALL_FRAMES, false, whole);
}

/* A portable line is a hash of its file, one of its function, and its number. */
#define FILE_BITS UINT64_C(0x01fffff000000000)
#define FUNCTION_BITS UINT64_C(0xffff00000)
#define LINE_BITS UINT64_C(0xfffff)

static uint64_t read_portable(uint64_t frame, struct mg_python_source *source)
{
    const struct mg_record *record = mg_rank_record();
    if (!record || !mg_python_lines_read(&record->python, frame, source) ||
        source->line > LINE_BITS)
        return 0;

    uint64_t file = mg_hash_bytes(0, source->file, strlen(source->file));
    uint64_t function = mg_hash_bytes(0, source->function, strlen(source->function));
    return (file & FILE_BITS) | (function & FUNCTION_BITS) | source->line;
}

uint64_t mg_python_portable(uint64_t frame)
{
    struct mg_python_source source;

    return read_portable(frame, &source);
}

static uint64_t add_portable(uint64_t portable, uint32_t count)
{
    struct mg_python_source source;
    uint64_t nearest = 0, difference = UINT64_MAX;

    for (uint32_t i = 0; i < count && difference > LINE_BITS; i++) {
        uint64_t other = read_portable(mg_python_frame(i), &source) ^ portable;
        if (!(other & FILE_BITS)) {
            nearest = mg_python_frame(i);
            difference = other;
        }
    }
    if (!read_portable(nearest, &source))
        return 0;
    if (difference > LINE_BITS)
        strcpy(source.function, "?");
    source.line = portable & LINE_BITS;
    return add_line(&source, false);
}

uint64_t mg_python_localise(uint64_t portable)
{
    uint32_t count = lines_used / sizeof(struct mg_python_line);
    if (!count || !portable)
        return 0;

    /* The answer may change with each new line. All ones stand for none. */
    uint64_t hash = mg_hash_extend(~portable, count);
    _Atomic uint64_t *slot = &tables->known[hash % KNOWN_SLOTS];
    uint64_t content = *slot;
    if (!has_hash(content, hash)) {
        uint64_t frame = add_portable(portable, count);
        *slot = content = (hash & ~NUMBER_BITS) | (frame ? mg_python_index(frame) : NUMBER_BITS);
    }
    content &= NUMBER_BITS;
    return content == NUMBER_BITS ? 0 : mg_python_frame((uint32_t)content);
}

static bool is_installed(uint64_t frame)
{
    const struct mg_record *record = mg_rank_record();
    struct mg_python_source source;

    return record && mg_python_lines_read(&record->python, frame, &source) &&
           mg_python_origin_of(source.file) != MG_PYTHON_PROGRAM;
}

size_t mg_python_shorten(uint64_t *frames, size_t count, size_t most)
{
    for (size_t i = count; count > most && i-- > 1;)
        if (is_installed(frames[i]))
            memmove(&frames[i], &frames[i + 1], (--count - i) * sizeof *frames);
    return count < most ? count : most;
}

size_t mg_python_splice(uint64_t *frames, size_t count, size_t most)
{
    uint64_t scripted[MG_PYTHON_DEEPEST];
    bool whole;

    /* Short stacks are those of the heap profile, which must leave room for the lines of calls. */
    size_t found = mg_interpreter.is_readable
                       ? walk(scripted, MG_PYTHON_DEEPEST, 2 * MG_LENGTH(scripted),
                              most < MG_PYTHON_DEEPEST, &whole)
                       : 0;
    if (!found)
        return count;

    size_t kept = count > 0, spare = most - (found < most / 2 ? found : most / 2);
    while (kept < count && kept < spare &&
           frames[kept] - mg_interpreter.code_start >= mg_interpreter.code_bytes)
        kept++;
    found = mg_python_shorten(scripted, found, most - kept);
    memcpy(frames + kept, scripted, found * sizeof *frames);
    return kept + found;
}
