/* Identifies a module's file. Any context. */
#include "record/modules.h"

#include "base/hash.h"

#include <link.h>
#include <string.h>

static size_t round_up(size_t bytes, size_t alignment)
{
    return (bytes + alignment - 1) & ~(alignment - 1);
}

void mg_modules_take_build_id(struct mg_module *module, const void *notes, size_t bytes,
                              size_t alignment)
{
    const char *base = notes;
    ElfW(Nhdr) note;

    alignment = alignment == 8 ? 8 : 4;
    for (size_t at = 0; at + sizeof note <= bytes;) {
        memcpy(&note, base + at, sizeof note);
        size_t name_at = at + sizeof note;
        size_t value_at = round_up(name_at + note.n_namesz, alignment);
        if (value_at + note.n_descsz > bytes)
            return;
        if (note.n_type == NT_GNU_BUILD_ID && note.n_namesz == sizeof "GNU" &&
            memcmp(base + name_at, "GNU", sizeof "GNU") == 0) {
            module->build_id_bytes =
                note.n_descsz < MG_BUILD_ID_BYTES ? note.n_descsz : MG_BUILD_ID_BYTES;
            memcpy(module->build_id, base + value_at, module->build_id_bytes);
            return;
        }
        at = round_up(value_at + note.n_descsz, alignment);
    }
}

uint64_t mg_modules_file_stamp(const struct stat *file)
{
    uint64_t stamp = mg_hash_extend((uint64_t)file->st_size, (uint64_t)file->st_mtim.tv_sec);

    return mg_hash_extend(stamp, (uint64_t)file->st_mtim.tv_nsec) | 1;
}
