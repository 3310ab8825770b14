/* Turns addresses into locations, by the record's table of modules and by /proc. Monitor or
   offline. */
#include "snapshot/reader/address_map.h"

#include "base/hash.h"
#include "snapshot/model/location_python.h"

#include <elf.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { COPY_ATTEMPTS = 4, MOST_SEGMENTS = 64, MOST_NOTE_BYTES = 1024 };

/* Some linkers map a small file's first page once for each segment, this far apart at most. */
static const uint64_t repeated_page_reach = UINT64_C(4) << 20;

static const char deleted_mark[] = " (deleted)";

static size_t length_without_mark(const char *path, size_t length)
{
    size_t mark_length = sizeof deleted_mark - 1;
    bool marked =
        length > mark_length && memcmp(path + length - mark_length, deleted_mark, mark_length) == 0;

    return marked ? length - mark_length : length;
}

static struct mg_mapped_module *add_module(struct mg_address_map *map, const char *path,
                                           size_t length)
{
    struct mg_mapped_module *mapped = MG_PUSH(&map->arena, map->modules);
    size_t bare_length = length_without_mark(path, length);

    mapped->deleted = bare_length != length;
    mapped->path = mg_arena_printf(&map->arena, "%.*s", (int)bare_length, path);
    return mapped;
}

static void add_recorded_entries(struct mg_address_map *map, const struct mg_modules *table)
{
    uint32_t count = __atomic_load_n(&table->count, __ATOMIC_RELAXED);

    for (uint32_t i = 0; i < count && i < MG_MODULES_MOST; i++) {
        struct mg_module module;

        memcpy(&module, &table->entries[i], sizeof module);
        __atomic_signal_fence(__ATOMIC_SEQ_CST); /* check the copy, not the shared original */
        if (module.start >= module.end || module.bias > module.start ||
            module.path_at >= MG_MODULES_PATH_BYTES || module.build_id_bytes > MG_BUILD_ID_BYTES)
            continue;

        const char *path = table->paths + module.path_at;
        size_t length = strnlen(path, MG_MODULES_PATH_BYTES - module.path_at);
        if (length == 0 || length >= PATH_MAX)
            continue;

        struct mg_mapped_module *mapped = add_module(map, path, length);
        mapped->module = module;
        mapped->executable = mapped->headers_read = true;
        if (i == 0)
            map->program = mapped->path;
    }
}

void mg_address_map_add_recorded(struct mg_address_map *map, const struct mg_modules *table)
{
    size_t count_before = map->modules.count;

    for (int attempt = 0; attempt < COPY_ATTEMPTS; attempt++) {
        uint32_t version = __atomic_load_n(&table->version, __ATOMIC_ACQUIRE);

        map->modules.count = count_before;
        add_recorded_entries(map, table);
        __atomic_thread_fence(__ATOMIC_ACQUIRE);
        if (version % 2 == 0 && version == __atomic_load_n(&table->version, __ATOMIC_RELAXED))
            return;
    }

    /* The table is being rewritten. That leaves the modules that the program started with as they
       were, so what a dead rank left is mostly right. For a living rank, /proc is the better
       source. */
    if (map->live_pid > 0)
        map->modules.count = count_before;
}

/* `current` is the module that the previous lines were about, or null; so is the result. */
static struct mg_mapped_module *add_mapping(struct mg_address_map *map, const char *line,
                                            struct mg_mapped_module *current)
{
    uint64_t start, end, offset;
    char access[5];
    int path_at = 0;

    /* NOLINTNEXTLINE(cert-err34-c): the kernel wrote these numbers */
    if (sscanf(line, "%" SCNx64 "-%" SCNx64 " %4s %" SCNx64 " %*s %*s %n", &start, &end, access,
               &offset, &path_at) != 4)
        return current;

    const char *path = line + path_at;
    size_t length = strcspn(path, "\n");
    if (path[0] != '/' && strncmp(path, "[vdso]", length + !length) != 0)
        return current;

    bool same_file = current && strlen(current->path) == length_without_mark(path, length) &&
                     strncmp(path, current->path, strlen(current->path)) == 0;
    if (!same_file || (offset == 0 && start - current->module.start > repeated_page_reach)) {
        if (offset != 0)
            return NULL;
        current = add_module(map, path, length);
        current->module.start = start;
    }
    current->module.end = end;
    current->executable |= access[2] == 'x';
    return current;
}

static const char *read_program(struct mg_address_map *map)
{
    char link[64], path[PATH_MAX];

    snprintf(link, sizeof link, "/proc/%" PRId32 "/exe", map->live_pid);
    ssize_t length = readlink(link, path, sizeof path);
    if (length <= 0)
        return NULL;
    return mg_arena_printf(&map->arena, "%.*s", (int)length_without_mark(path, (size_t)length),
                           path);
}

void mg_address_map_add_live(struct mg_address_map *map)
{
    struct mg_mapped_module *current = NULL;
    char path[64], *line = NULL;
    size_t line_bytes = 0;

    if (map->asked_kernel || map->live_pid <= 0)
        return;
    map->asked_kernel = true;
    if (!map->program)
        map->program = read_program(map);

    snprintf(path, sizeof path, "/proc/%" PRId32 "/maps", map->live_pid);
    FILE *maps = fopen(path, "re");
    if (!maps)
        return;
    while (getline(&line, &line_bytes, maps) > 0)
        current = add_mapping(map, line, current);
    free(line);
    fclose(maps);
}

static bool read_exactly(int fd, void *buffer, size_t bytes, uint64_t at)
{
    return pread(fd, buffer, bytes, (off_t)at) == (ssize_t)bytes;
}

/* Reads the ELF headers from the process's memory, or from the file that it has mapped. */
static bool read_image(int fd, bool in_memory, struct mg_module *module)
{
    uint64_t base = in_memory ? module->start : 0;
    Elf64_Phdr segments[MOST_SEGMENTS];
    Elf64_Ehdr header;
    bool placed = false;

    if (!read_exactly(fd, &header, sizeof header, base) ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ident[EI_CLASS] != ELFCLASS64 ||
        header.e_phnum > MOST_SEGMENTS ||
        !read_exactly(fd, segments, header.e_phnum * sizeof *segments, base + header.e_phoff))
        return false;
    for (size_t i = 0; i < header.e_phnum && !placed; i++) {
        placed = segments[i].p_type == PT_LOAD && segments[i].p_offset == 0;
        module->bias = module->start - segments[i].p_vaddr;
    }
    for (size_t i = 0; i < header.e_phnum && placed; i++) {
        const Elf64_Phdr *segment = &segments[i];
        char notes[MOST_NOTE_BYTES];
        size_t bytes = segment->p_filesz < sizeof notes ? segment->p_filesz : sizeof notes;
        uint64_t at = in_memory ? module->bias + segment->p_vaddr : segment->p_offset;

        if (segment->p_type == PT_NOTE && read_exactly(fd, notes, bytes, at))
            mg_modules_take_build_id(module, notes, bytes, segment->p_align);
    }
    return placed;
}

static bool read_image_at(const char *path, bool in_memory, struct mg_module *module)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);

    if (fd < 0)
        return false;
    bool done = read_image(fd, in_memory, module);
    close(fd);
    return done;
}

bool mg_address_map_read_headers(const struct mg_address_map *map, struct mg_mapped_module *mapped)
{
    const char *path = mapped->path[0] == '/' && !mapped->deleted ? mapped->path : NULL;
    char memory[64], program[64];
    struct stat file;

    if (mapped->headers_read || !mapped->executable)
        return mapped->headers_read;
    snprintf(memory, sizeof memory, "/proc/%" PRId32 "/mem", map->live_pid);
    snprintf(program, sizeof program, "/proc/%" PRId32 "/exe", map->live_pid);
    if (mapped->deleted && map->program && strcmp(mapped->path, map->program) == 0)
        path = program;
    mapped->headers_read = read_image_at(memory, true, &mapped->module) ||
                           (path && read_image_at(path, false, &mapped->module));
    mapped->executable = mapped->headers_read;
    if (path && mapped->module.build_id_bytes == 0 && stat(path, &file) == 0)
        mapped->module.file_stamp = mg_modules_file_stamp(&file);
    return mapped->headers_read;
}

static const struct mg_mapped_module *find_known(struct mg_address_map *map, uint64_t address)
{
    MG_EACH (mapped, map->modules)
        if (address >= mapped->module.start && address < mapped->module.end &&
            mg_address_map_read_headers(map, mapped))
            return mapped;
    return NULL;
}

const struct mg_mapped_module *mg_address_map_find(struct mg_address_map *map, uint64_t address)
{
    const struct mg_mapped_module *mapped = find_known(map, address);

    if (mapped || map->asked_kernel)
        return mapped;
    mg_address_map_add_live(map);
    return find_known(map, address);
}

const char *mg_address_map_format_build_id(struct mg_arena *arena, const uint8_t *bits,
                                           size_t bytes)
{
    char *text = bytes ? MG_NEW(arena, char, 2 * MG_BUILD_ID_BYTES + 1) : NULL;

    for (size_t i = 0; i < bytes && i < MG_BUILD_ID_BYTES; i++)
        snprintf(text + 2 * i, 3, "%02x", bits[i]);
    return text;
}

struct mg_location mg_address_map_describe(struct mg_address_map *map,
                                           const struct mg_mapped_module *mapped)
{
    const struct mg_module *module = &mapped->module;
    const char *build_id =
        mg_address_map_format_build_id(&map->arena, module->build_id, module->build_id_bytes);

    return (struct mg_location){ .module = mapped->path,
                                 .build_id = build_id,
                                 .file_stamp = module->file_stamp,
                                 .owner = mg_locations_module_owner(mapped->path, map->program) };
}

/* By the build id where there is one, since hosts may keep one binary under different paths. */
static uint64_t identity_of(const struct mg_mapped_module *mapped)
{
    if (!mapped)
        return 0;
    if (mapped->module.build_id_bytes)
        return mg_hash_bytes(0, mapped->module.build_id, mapped->module.build_id_bytes);
    return mg_hash_bytes(0, mapped->path, strlen(mapped->path));
}

static uint64_t locate(struct mg_address_map *map, struct mg_job *job, uint64_t address,
                       uint16_t callee, int32_t inner_distance)
{
    struct mg_python_source line;
    if (map->python && mg_python_lines_read(map->python, address, &line))
        return mg_locations_add_python(&job->arena, &job->locations, &line);

    const struct mg_mapped_module *mapped = mg_address_map_find(map, address);
    uint64_t offset = mapped ? address - mapped->module.bias : address;
    uint64_t id = mg_hash_extend(mg_hash_extend(identity_of(mapped), offset),
                                 (uint64_t)inner_distance << 16 | callee) |
                  1;

    if (!mg_locations_find(&job->locations, id)) {
        struct mg_location location = { .owner = MG_OWNER_RUNTIME };
        if (mapped)
            location = mg_address_map_describe(map, mapped);
        location.id = id;
        location.offset = offset;
        location.callee = callee;
        location.inner_distance = inner_distance;
        mg_locations_merge(&job->arena, &job->locations, &location);
    }
    return id;
}

uint64_t mg_address_map_locate(struct mg_address_map *map, struct mg_job *job, uint64_t address,
                               uint16_t callee)
{
    return locate(map, job, address, callee, 0);
}

uint64_t mg_address_map_locate_caller(struct mg_address_map *map, struct mg_job *job,
                                      uint64_t address, uint64_t inner)
{
    uint16_t callee = mg_address_map_callee(map, address, inner);
    bool is_near = callee == MG_CALLEE_UNKNOWN && inner - address - INT32_MIN <= UINT32_MAX &&
                   mg_address_map_find(map, address) && mg_address_map_find(map, inner);

    return locate(map, job, address, callee, is_near ? (int32_t)(inner - address) : 0);
}

uint16_t mg_address_map_callee(struct mg_address_map *map, uint64_t address, uint64_t inner)
{
    if (inner == 0 || !mg_address_map_find(map, inner))
        return MG_CALLEE_UNKNOWN;

    const struct mg_mapped_module *mapped = mg_address_map_find(map, address);
    bool inside = !mapped || (inner >= mapped->module.start && inner < mapped->module.end);
    return inside ? MG_CALLEE_UNKNOWN : MG_CALLEE_OTHER_MODULE;
}

void mg_address_map_free(struct mg_address_map *map)
{
    mg_arena_free(&map->arena);
    *map = (struct mg_address_map){ 0 };
}
