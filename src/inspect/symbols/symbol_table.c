/* Reads and searches ELF symbol tables. The inspector's child. */
#include "inspect/symbols/symbol_table.h"

#include <string.h>

static bool is_sign_of_fortran(const char *name)
{
    return strncmp(name, "_gfortran_", strlen("_gfortran_")) == 0 ||
           strncmp(name, "mpi_init_", strlen("mpi_init_")) == 0 || strcmp(name, "MAIN__") == 0;
}

static void add_symbol(struct mg_symbol_table *table, const GElf_Sym *symbol, const char *name)
{
    unsigned type = GELF_ST_TYPE(symbol->st_info);

    table->has_fortran |= is_sign_of_fortran(name);
    if (symbol->st_shndx == SHN_UNDEF || symbol->st_size == 0 ||
        (type != STT_FUNC && type != STT_GNU_IFUNC && type != STT_OBJECT))
        return;
    table->symbols.items[table->symbols.count++] = (struct mg_symbol){
        .range = { symbol->st_value, symbol->st_value + symbol->st_size },
        .name = name,
        .is_local = GELF_ST_BIND(symbol->st_info) == STB_LOCAL,
    };
}

bool mg_symbol_table_read(struct mg_arena *arena, struct mg_symbol_table *table, Elf *elf,
                          GElf_Word type)
{
    Elf_Scn *section = elf ? elf_nextscn(elf, NULL) : NULL;
    GElf_Shdr header = { 0 };

    while (section && !(gelf_getshdr(section, &header) && header.sh_type == type))
        section = elf_nextscn(elf, section);

    Elf_Data *data = section ? elf_getdata(section, NULL) : NULL;
    if (!data)
        return false;

    size_t count = data->d_size / sizeof(Elf64_Sym);
    table->symbols.items = MG_NEW(arena, struct mg_symbol, count);
    for (size_t i = 0; i < count; i++) {
        GElf_Sym symbol;
        const char *name = gelf_getsym(data, (int)i, &symbol)
                               ? elf_strptr(elf, header.sh_link, symbol.st_name)
                               : NULL;
        if (name && name[0])
            add_symbol(table, &symbol, name);
    }
    MG_RANGES_SORT(table->symbols);
    return true;
}

/* Lower for "sleep" than for "__sleep", and for "MPI_Send" than for "PMPI_Send". */
static size_t obscurity(const struct mg_symbol *symbol)
{
    return (symbol->is_local ? 1000 : 0) + 100 * strspn(symbol->name, "_") +
           strcspn(symbol->name, "@");
}

const struct mg_symbol *mg_symbol_table_at(const struct mg_symbol_table *table, uint64_t address)
{
    const struct mg_symbol *best = MG_RANGES_FIND(table->symbols, address);

    for (const struct mg_symbol *alias = best; alias && alias > table->symbols.items;) {
        alias--;
        if (alias->range.start != best->range.start)
            break;
        if (address < alias->range.end && obscurity(alias) < obscurity(best))
            best = alias;
    }
    return best;
}

const struct mg_symbol *mg_symbol_table_named(const struct mg_symbol_table *table, const char *name)
{
    const struct mg_symbol *local = NULL;
    size_t local_count = 0;

    MG_EACH (symbol, table->symbols) {
        if (strcmp(symbol->name, name) != 0)
            continue;
        if (!symbol->is_local)
            return symbol;
        local = symbol;
        local_count++;
    }
    return local_count == 1 ? local : NULL;
}
