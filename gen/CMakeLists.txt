# Runs the generator. Targets that include its output depend on mg_generated.

file(GLOB generator CONFIGURE_DEPENDS *.py calls.txt)
set(outputs call_numbers.inc call_table.inc prototypes.inc function_types.inc wrappers.c)
list(TRANSFORM outputs PREPEND "${MG_GENERATED_DIR}/")

add_custom_command(
    OUTPUT ${outputs}
    COMMAND Python3::Interpreter -B "${CMAKE_CURRENT_SOURCE_DIR}/generate.py" "${MG_GENERATED_DIR}"
    DEPENDS ${generator}
    COMMENT "Generating wrappers from the table of calls"
    VERBATIM)
add_custom_target(mg_generated DEPENDS ${outputs})
