/* Reads ELF symbol tables a piece at a time, so that a large one costs no address space.
   Application thread. */
#include "strict/tracking/function_names.h"

#include "base/demangle.h"

#include <fcntl.h>
#include <link.h>
#include <string.h>
#include <unistd.h>

enum { SYMBOLS_AT_ONCE = 256 };

static bool read_at(int descriptor, void *into, size_t bytes, uint64_t position)
{
    return pread(descriptor, into, bytes, (off_t)position) == (ssize_t)bytes;
}

static bool read_section(int descriptor, const ElfW(Ehdr) * file, unsigned index,
                         ElfW(Shdr) * section)
{
    return read_at(descriptor, section, sizeof *section, file->e_shoff + index * sizeof *section);
}

/* Returns the offset of the function's name in the string table, or 0. */
static uint32_t search_table(int descriptor, const ElfW(Shdr) * table, uint64_t offset)
{
    ElfW(Sym) symbols[SYMBOLS_AT_ONCE];

    for (uint64_t done = 0; done < table->sh_size; done += sizeof symbols) {
        size_t bytes =
            table->sh_size - done < sizeof symbols ? table->sh_size - done : sizeof symbols;

        if (!read_at(descriptor, symbols, bytes, table->sh_offset + done))
            break;
        for (size_t i = 0; i < bytes / sizeof *symbols; i++)
            if (ELF64_ST_TYPE(symbols[i].st_info) == STT_FUNC &&
                offset - symbols[i].st_value < symbols[i].st_size)
                return symbols[i].st_name;
    }
    return 0;
}

static bool search_file(int descriptor, uint64_t offset, char *symbol)
{
    ElfW(Ehdr) file;
    ElfW(Shdr) table, strings;

    if (!read_at(descriptor, &file, sizeof file, 0) || memcmp(file.e_ident, ELFMAG, SELFMAG) != 0)
        return false;
    for (unsigned i = 0; i < file.e_shnum && read_section(descriptor, &file, i, &table); i++) {
        bool has_symbols = table.sh_type == SHT_SYMTAB || table.sh_type == SHT_DYNSYM;
        uint32_t name = has_symbols ? search_table(descriptor, &table, offset) : 0;

        if (name && read_section(descriptor, &file, table.sh_link, &strings))
            return pread(descriptor, symbol, MG_FUNCTION_NAME_BYTES - 1,
                         (off_t)(strings.sh_offset + name)) > 0;
    }
    return false;
}

static void derive_names(struct mg_function_names *names)
{
    char *symbol = names->symbol, *name = names->qualified;
    size_t length = mg_demangle_stem_length(symbol);

    symbol[length] = '\0';
    while (length > 0 && symbol[length - 1] == '_')
        length--;
    memcpy(names->external, symbol, length);
    if (!mg_demangle_cxx(symbol, name, sizeof names->qualified)) {
        bool is_scoped = mg_demangle_fortran(symbol, name, sizeof names->qualified);

        names->is_fortran = is_scoped || symbol[length] == '_';
        if (!is_scoped)
            memcpy(name, names->external, length + 1);
    }
    names->plain = strrchr(name, ':') ? strrchr(name, ':') + 1 : name;
}

bool mg_function_names_find(const char *path, uint64_t offset, struct mg_function_names *names)
{
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);

    if (descriptor < 0)
        return false;
    memset(names, 0, sizeof *names);
    bool found = search_file(descriptor, offset, names->symbol);
    close(descriptor);
    if (found)
        derive_names(names);
    return found;
}
