/* Finds and opens binaries and their debug files, on local paths only. The inspector's child. */
#include "inspect/symbols/binary.h"

#include "snapshot/reader/address_map.h"

#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <fts.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>
#include <zlib.h>

static const char system_debug_dir[] = "/usr/lib/debug";

static void close_file(struct mg_elf_file *file)
{
    if (file->elf) {
        elf_end(file->elf);
        if (file->fd >= 0)
            close(file->fd);
    }
    *file = (struct mg_elf_file){ 0 };
}

/* The path comes from a snapshot, and opening a device or a pipe can have effects. */
static struct mg_elf_file open_file(const char *path)
{
    struct mg_elf_file file = { 0 };
    struct stat status;

    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode))
        return file;
    file.fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file.fd < 0)
        return file;
    elf_version(EV_CURRENT);
    file.elf = elf_begin(file.fd, ELF_C_READ_MMAP, NULL);
    if (!file.elf)
        close(file.fd);
    else if (elf_kind(file.elf) != ELF_K_ELF)
        close_file(&file);
    return file;
}

/* This process has the same vDSO as a rank under the same kernel. The build id confirms it. */
static struct mg_elf_file open_vdso(struct mg_arena *arena)
{
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);

    if (!header)
        return (struct mg_elf_file){ 0 };
    size_t bytes = header->e_shoff + (size_t)header->e_shnum * header->e_shentsize;
    elf_version(EV_CURRENT);
    return (struct mg_elf_file){ elf_memory(mg_arena_copy(arena, header, bytes), bytes), -1 };
}

/* As a location has it; null if there is none. */
static const char *build_id_of(struct mg_arena *arena, Elf *elf)
{
    const void *bits = NULL;
    ssize_t bytes = elf ? dwelf_elf_gnu_build_id(elf, &bits) : 0;

    return bytes > 0 ? mg_address_map_format_build_id(arena, bits, (size_t)bytes) : NULL;
}

static bool same_text(const char *a, const char *b)
{
    return a && b && strcmp(a, b) == 0;
}

/* Closes the file unless it is the binary's. */
static struct mg_elf_file if_matching(struct mg_arena *arena, const struct mg_binary *binary,
                                      struct mg_elf_file file)
{
    struct stat status;
    bool matches = binary->build_id ? same_text(binary->build_id, build_id_of(arena, file.elf))
                                    : file.elf && fstat(file.fd, &status) == 0 &&
                                          mg_modules_file_stamp(&status) == binary->file_stamp;

    if (!matches)
        close_file(&file);
    return file;
}

static void open_code(struct mg_arena *arena, struct mg_binary *binary, int32_t pid)
{
    bool is_vdso = same_text(binary->path, "[vdso]") || same_text(binary->path, "linux-vdso.so.1");
    char program[64];

    binary->code = if_matching(arena, binary, is_vdso ? open_vdso(arena) : open_file(binary->path));
    snprintf(program, sizeof program, "/proc/%" PRId32 "/exe", pid);
    if (!binary->code.elf && pid > 0)
        binary->code = if_matching(arena, binary, open_file(program));
}

static bool is_module_of(const struct mg_binary *binary, const struct mg_location *location)
{
    if (location->build_id)
        return same_text(binary->build_id, location->build_id) &&
               (binary->code.elf || same_text(binary->path, location->module));
    return !binary->build_id && binary->file_stamp == location->file_stamp &&
           same_text(binary->path, location->module);
}

struct mg_binary *mg_binaries_get(struct mg_binaries *binaries, const struct mg_location *location,
                                  int32_t pid)
{
    struct mg_arena *arena = &binaries->arena;

    MG_EACH (known, binaries->all)
        if (is_module_of(*known, location))
            return *known;

    struct mg_binary *binary = MG_NEW(arena, struct mg_binary, 1);
    binary->path = mg_arena_printf(arena, "%s", location->module);
    binary->build_id = mg_arena_text(arena, location->build_id);
    binary->file_stamp = location->file_stamp;
    open_code(arena, binary, pid);
    *MG_PUSH(arena, binaries->all) = binary;
    return binary;
}

static bool has_section(Elf *elf, const char *wanted)
{
    size_t names;
    GElf_Shdr header;

    if (!elf || elf_getshdrstrndx(elf, &names) != 0)
        return false;
    for (Elf_Scn *section = elf_nextscn(elf, NULL); section; section = elf_nextscn(elf, section))
        if (gelf_getshdr(section, &header) && header.sh_type != SHT_NOBITS &&
            same_text(elf_strptr(elf, names, header.sh_name), wanted))
            return true;
    return false;
}

static bool has_debug_info(Elf *elf)
{
    return has_section(elf, ".debug_info") || has_section(elf, ".zdebug_info");
}

/* Keeps the better of two debug files: one with lines, else one with symbols. */
static void offer(struct mg_binary *binary, struct mg_elf_file file)
{
    bool better = has_debug_info(file.elf) || has_section(file.elf, ".symtab");

    if (better && !has_debug_info(binary->separate.elf)) {
        close_file(&binary->separate);
        binary->separate = file;
    } else {
        close_file(&file);
    }
}

static void offer_by_build_id(struct mg_arena *arena, struct mg_binary *binary, const char *folder)
{
    if (!folder || !binary->build_id || strlen(binary->build_id) <= 2)
        return;

    const char *path = mg_arena_printf(arena, "%s/.build-id/%.2s/%s.debug", folder,
                                       binary->build_id, binary->build_id + 2);
    offer(binary, if_matching(arena, binary, open_file(path)));
}

static bool has_checksum(Elf *elf, GElf_Word checksum)
{
    size_t bytes = 0;
    const char *contents = elf ? elf_rawfile(elf, &bytes) : NULL;

    return contents && crc32_z(0, (const Bytef *)contents, bytes) == checksum;
}

static void offer_by_debug_link(struct mg_binaries *binaries, struct mg_binary *binary)
{
    struct mg_arena *arena = &binaries->arena;
    GElf_Word checksum = 0;
    const char *name =
        binary->code.elf ? dwelf_elf_gnu_debuglink(binary->code.elf, &checksum) : NULL;
    const char *slash = strrchr(binary->path, '/');

    if (!name || !slash)
        return;

    const char *beside = mg_arena_printf(arena, "%.*s", (int)(slash - binary->path), binary->path);
    const char *folders[] = { beside, mg_arena_printf(arena, "%s/.debug", beside),
                              mg_arena_printf(arena, "%s%s", system_debug_dir, beside),
                              binaries->debug_dir };
    for (size_t i = 0; i < MG_LENGTH(folders) && folders[i]; i++) {
        struct mg_elf_file file = open_file(mg_arena_printf(arena, "%s/%s", folders[i], name));
        if (binary->build_id)
            file = if_matching(arena, binary, file);
        else if (!has_checksum(file.elf, checksum))
            close_file(&file);
        offer(binary, file);
    }
}

/* People keep debug files, or unstripped copies, under any name and at any depth. */
static void index_debug_dir(struct mg_binaries *binaries)
{
    struct mg_arena *arena = &binaries->arena;
    char *roots[] = { mg_arena_printf(arena, "%s", binaries->debug_dir), NULL };
    FTS *walk = fts_open(roots, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, NULL);

    binaries->indexed_debug_dir = true;
    if (!walk)
        return;
    for (FTSENT *entry = fts_read(walk); entry; entry = fts_read(walk)) {
        struct mg_elf_file file = open_file(entry->fts_path);
        const char *build_id = build_id_of(arena, file.elf);

        if (build_id)
            *MG_PUSH(arena, binaries->debug_files) =
                (struct mg_indexed_file){ mg_arena_printf(arena, "%s", entry->fts_path), build_id };
        close_file(&file);
    }
    fts_close(walk);
}

static void seek_separate(struct mg_binaries *binaries, struct mg_binary *binary)
{
    struct mg_arena *arena = &binaries->arena;

    if (binary->sought_separate || has_debug_info(binary->code.elf))
        return;
    binary->sought_separate = true;
    offer_by_build_id(arena, binary, binaries->debug_dir);
    offer_by_build_id(arena, binary, system_debug_dir);
    offer_by_debug_link(binaries, binary);
    if (has_debug_info(binary->separate.elf) || !binaries->debug_dir)
        return;

    if (!binaries->indexed_debug_dir)
        index_debug_dir(binaries);
    MG_EACH (indexed, binaries->debug_files)
        if (same_text(indexed->build_id, binary->build_id))
            offer(binary, if_matching(arena, binary, open_file(indexed->path)));
}

const struct mg_symbol_table *mg_binary_symbols(struct mg_binaries *binaries,
                                                struct mg_binary *binary)
{
    struct mg_symbol_table *table = &binary->symbols;

    if (binary->read_symbols)
        return table;
    binary->read_symbols = true;
    if (mg_symbol_table_read(&binaries->arena, table, binary->code.elf, SHT_SYMTAB))
        return table;
    seek_separate(binaries, binary);
    if (!mg_symbol_table_read(&binaries->arena, table, binary->separate.elf, SHT_SYMTAB))
        mg_symbol_table_read(&binaries->arena, table, binary->code.elf, SHT_DYNSYM);
    return table;
}

struct mg_debug_info *mg_binary_debug_info(struct mg_binaries *binaries, struct mg_binary *binary)
{
    if (!binary->read_debug_info) {
        binary->read_debug_info = true;
        seek_separate(binaries, binary);
        mg_debug_info_open(&binary->debug_info,
                           binary->separate.elf ? binary->separate.elf : binary->code.elf,
                           mg_binary_symbols(binaries, binary));
    }
    return &binary->debug_info;
}

void mg_binaries_close(struct mg_binaries *binaries)
{
    MG_EACH (binary, binaries->all) {
        mg_debug_info_close(&(*binary)->debug_info);
        close_file(&(*binary)->separate);
        close_file(&(*binary)->code);
    }
    binaries->all.count = 0;
}
