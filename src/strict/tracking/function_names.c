/* Reads ELF symbol tables a piece at a time, so that a large one costs no address space.
   Application thread. */
#include "strict/tracking/function_names.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { SYMBOLS_AT_ONCE = 256 };

typedef char *demangle_fn(const char *symbol, char *buffer, size_t *bytes, int *status);

static bool read_at(int descriptor, void *into, size_t bytes, uint64_t position)
{
    return pread(descriptor, into, bytes, (off_t)position) == (ssize_t)bytes;
}

static bool read_section(int descriptor, const ElfW(Ehdr) * file, unsigned index,
                         ElfW(Shdr) * section)
{
    return read_at(descriptor, section, sizeof *section, file->e_shoff + index * sizeof *section);
}

/* Returns the place of the name among the table's strings, or 0. */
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

static void remove_all(char *name, const char *part)
{
    for (char *found; (found = strstr(name, part));)
        memmove(found, found + strlen(part), strlen(found + strlen(part)) + 1);
}

/* A C program may have loaded its C++ library locally, or that may need no runtime at all. */
static demangle_fn *find_demangler(void)
{
    void *found = dlsym(RTLD_DEFAULT, "__cxa_demangle");
    void *runtime = found ? NULL : dlopen("libstdc++.so.6", RTLD_LAZY | RTLD_LOCAL);

    return (demangle_fn *)(runtime ? dlsym(runtime, "__cxa_demangle") : found);
}

/* Leaves out the return type, the parameters and the arguments of templates. */
static void name_cxx(const char *symbol, char *name)
{
    demangle_fn *demangle = find_demangler();
    char *signature = demangle ? demangle(symbol, NULL, NULL, NULL) : NULL;
    size_t length = 0;
    int depth = 0;

    if (!signature)
        return;
    remove_all(signature, "(anonymous namespace)::");
    for (const char *c = signature; *c && (depth > 0 || *c != '('); c++) {
        depth += *c == '<';
        if (depth == 0 && *c == ' ')
            length = 0;
        else if (depth == 0 && length < MG_FUNCTION_NAME_BYTES - 1)
            name[length++] = *c;
        depth -= *c == '>' && depth > 0;
    }
    name[length] = '\0';
    free(signature);
}

static void derive_names(struct mg_function_names *names)
{
    char *symbol = names->symbol, *name = names->qualified;

    /* The compiler's copies of a function have suffixes such as ".isra.0". */
    symbol[strcspn(symbol, ".")] = '\0';
    const char *procedure = strstr(symbol, "_MOD_");
    size_t length = strlen(symbol);

    memcpy(name, symbol, length + 1);
    if (strncmp(symbol, "_Z", 2) == 0) {
        name_cxx(symbol, name);
    } else if (strncmp(symbol, "__", 2) == 0 && procedure > symbol + 2) {
        names->is_fortran = true;
        (void)snprintf(name, MG_FUNCTION_NAME_BYTES, "%.*s::%.500s", (int)(procedure - symbol - 2),
                       symbol + 2, procedure + strlen("_MOD_"));
    } else if (length > 0 && symbol[length - 1] == '_') {
        names->is_fortran = true;
        while (length > 0 && name[length - 1] == '_')
            name[--length] = '\0';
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
