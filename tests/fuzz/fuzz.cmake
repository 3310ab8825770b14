# The libFuzzer targets. They need Clang and a build of their own, which scripts/fuzz makes.

option(MPIGUARD_FUZZ "Add the fuzzers" OFF)
if(MPIGUARD_FUZZ)
    add_custom_target(fuzzers)
    foreach(name IN ITEMS options record snapshot)
        add_executable(fuzz_${name} EXCLUDE_FROM_ALL fuzz/fuzz_${name}.c fuzz/exercise.c
                       unit/record_builder.c)
        target_include_directories(fuzz_${name} PRIVATE unit)
        target_link_libraries(fuzz_${name} PRIVATE mg_verdict mg_report)
        # Only the product's branches should guide the search, and tracing ours would be slow.
        target_compile_options(fuzz_${name} PRIVATE -O2 -fno-sanitize=fuzzer-no-link)
        target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
        add_dependencies(fuzzers fuzz_${name})
    endforeach()
    target_sources(fuzz_snapshot PRIVATE fuzz/mutate_job.c)
endif()
