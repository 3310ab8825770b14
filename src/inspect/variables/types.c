/* Measures DWARF types, and descends into them. The inspector's child. */
#include "inspect/variables/types.h"

#include <dwarf.h>
#include <string.h>

enum { MOST_NESTING = 32 };

#define ANYTHING ((struct mg_scalar){ MG_SCALAR_ANY, 0, NULL })

bool mg_dwarf_type_of(Dwarf_Die *die, Dwarf_Die *type)
{
    Dwarf_Attribute attribute;

    return dwarf_formref_die(dwarf_attr_integrate(die, DW_AT_type, &attribute), type) &&
           dwarf_peel_type(type, type) == 0;
}

bool mg_dwarf_is_fortran(Dwarf_Die *die)
{
    Dwarf_Sword first_index = 0;
    Dwarf_Die unit;

    return dwarf_diecu(die, &unit, NULL, NULL) &&
           dwarf_default_lower_bound(dwarf_srclang(&unit), &first_index) == 0 && first_index == 1;
}

static bool number_of(Dwarf_Die *die, unsigned name, Dwarf_Word *value)
{
    Dwarf_Attribute attribute;

    return dwarf_formudata(dwarf_attr(die, name, &attribute), value) == 0;
}

/* 0 if it is not known. */
static uint64_t length_of(struct mg_dwarf_frame *frame, Dwarf_Die *dimension)
{
    Dwarf_Attribute attribute;
    int64_t lower = mg_dwarf_is_fortran(dimension), upper;

    if (dwarf_tag(dimension) != DW_TAG_subrange_type || dwarf_hasattr(dimension, DW_AT_byte_stride))
        return 0;
    if (dwarf_attr(dimension, DW_AT_count, &attribute))
        return mg_dwarf_bound(frame, &attribute, &upper) && upper > 0 ? (uint64_t)upper : 0;
    if ((dwarf_attr(dimension, DW_AT_lower_bound, &attribute) &&
         !mg_dwarf_bound(frame, &attribute, &lower)) ||
        !dwarf_attr(dimension, DW_AT_upper_bound, &attribute) ||
        !mg_dwarf_bound(frame, &attribute, &upper))
        return 0;
    return upper >= lower ? (uint64_t)upper - (uint64_t)lower + 1 : 0;
}

static bool has_descriptor(Dwarf_Die *array)
{
    return dwarf_hasattr(array, DW_AT_data_location);
}

uint64_t mg_dwarf_type_bytes(struct mg_dwarf_frame *frame, Dwarf_Die *type)
{
    Dwarf_Die item = *type, dimension;
    uint64_t items = 1;
    Dwarf_Word bytes = 0;

    for (int depth = 0; dwarf_tag(&item) == DW_TAG_array_type; depth++) {
        if (depth == MOST_NESTING || has_descriptor(&item) || dwarf_child(&item, &dimension) != 0)
            return 0;
        do
            if (__builtin_mul_overflow(items, length_of(frame, &dimension), &items))
                return 0;
        while (dwarf_siblingof(&dimension, &dimension) == 0);
        if (!mg_dwarf_type_of(&item, &item))
            return 0;
    }
    if (!number_of(&item, DW_AT_byte_size, &bytes) && dwarf_tag(&item) == DW_TAG_pointer_type)
        bytes = sizeof(void *);
    return __builtin_mul_overflow(items, bytes, &bytes) ? 0 : bytes;
}

static struct mg_scalar describe_base(Dwarf_Die *type, uint64_t bytes)
{
    struct mg_scalar scalar = { MG_SCALAR_ANY, bytes, dwarf_diename(type) };
    Dwarf_Word encoding = 0;

    number_of(type, DW_AT_encoding, &encoding);
    if (encoding == DW_ATE_float || encoding == DW_ATE_complex_float)
        scalar.kind = MG_SCALAR_REAL;
    else if (encoding == DW_ATE_boolean)
        scalar.kind = MG_SCALAR_LOGICAL;
    else if ((encoding == DW_ATE_signed || encoding == DW_ATE_unsigned) && bytes > 1)
        scalar.kind = encoding == DW_ATE_signed ? MG_SCALAR_SIGNED : MG_SCALAR_UNSIGNED;
    scalar.bytes /= encoding == DW_ATE_complex_float ? 2 : 1;
    return scalar;
}

/* Moves to the one member or base class that holds the offset. Several do in a bit field, or where
   one is empty. */
static bool enter_member(struct mg_dwarf_frame *frame, Dwarf_Die *type, uint64_t *offset)
{
    Dwarf_Die member, its_type;
    uint64_t wanted = *offset;
    Dwarf_Word start;
    int found = 0;

    for (int end = dwarf_child(type, &member); !end; end = dwarf_siblingof(&member, &member)) {
        if (!number_of(&member, DW_AT_data_member_location, &start) ||
            !mg_dwarf_type_of(&member, &its_type) ||
            wanted - start >= mg_dwarf_type_bytes(frame, &its_type))
            continue;
        found += dwarf_hasattr(&member, DW_AT_bit_size) ? 2 : 1;
        *type = its_type;
        *offset = wanted - start;
    }
    return found == 1;
}

struct mg_scalar mg_dwarf_scalar_at(struct mg_dwarf_frame *frame, Dwarf_Die *type, uint64_t offset)
{
    Dwarf_Die at = *type;

    for (int depth = 0; depth < MOST_NESTING; depth++) {
        int tag = dwarf_tag(&at);
        uint64_t bytes = mg_dwarf_type_bytes(frame, &at);
        struct mg_scalar scalar = { MG_SCALAR_INTEGER, bytes,
                                    tag == DW_TAG_pointer_type ? "a pointer" : "an enumeration" };

        if (bytes == 0)
            break;
        offset %= bytes;
        if (tag == DW_TAG_base_type)
            scalar = describe_base(&at, bytes);
        if (tag == DW_TAG_base_type || tag == DW_TAG_pointer_type ||
            (tag == DW_TAG_enumeration_type && bytes > 1))
            return scalar.name && scalar.bytes > 0 && offset % scalar.bytes == 0 ? scalar
                                                                                 : ANYTHING;
        bool is_struct = tag == DW_TAG_structure_type || tag == DW_TAG_class_type;

        if (!(is_struct ? enter_member(frame, &at, &offset)
                        : tag == DW_TAG_array_type && mg_dwarf_type_of(&at, &at)))
            break;
    }
    return ANYTHING;
}

static bool find_vector_item(Dwarf_Die *type, Dwarf_Die *item)
{
    const char *name = dwarf_diename(type);
    Dwarf_Die child;

    if (!name || strncmp(name, "vector<", strlen("vector<")) != 0)
        return false;
    for (int end = dwarf_child(type, &child); !end; end = dwarf_siblingof(&child, &child))
        if (dwarf_tag(&child) == DW_TAG_template_type_parameter)
            return mg_dwarf_type_of(&child, item);
    return false;
}

/* A std::vector and a Fortran descriptor both start with the address of their data. */
bool mg_dwarf_follow(struct mg_dwarf_frame *frame, Dwarf_Die *variable, struct mg_dwarf_place place,
                     uint64_t *address, Dwarf_Die *item)
{
    int64_t word;
    Dwarf_Die type;

    if (!mg_dwarf_type_of(variable, &type))
        return false;
    if (dwarf_tag(&type) == DW_TAG_reference_type) {
        if (!mg_dwarf_read(frame, place, sizeof word, &word) || !mg_dwarf_type_of(&type, &type))
            return false;
        place = (struct mg_dwarf_place){ .word = (uint64_t)word };
    }
    int tag = dwarf_tag(&type);

    *address = place.word;
    if (tag == DW_TAG_array_type && !has_descriptor(&type))
        return !place.is_value && mg_dwarf_type_of(&type, item);
    if (!(tag == DW_TAG_array_type || tag == DW_TAG_pointer_type ? mg_dwarf_type_of(&type, item)
                                                                 : find_vector_item(&type, item)) ||
        !mg_dwarf_read(frame, place, sizeof word, &word))
        return false;
    *address = (uint64_t)word;
    return true;
}
